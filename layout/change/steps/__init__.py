"""A step as its author writes it: its file, its directives, and what a Python step is given."""
