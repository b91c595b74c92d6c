"""Keeping from the header's readers what the server hides from them."""
