"""What every engine's `steps/` builds on, to run a step's statements and prove what they did."""
