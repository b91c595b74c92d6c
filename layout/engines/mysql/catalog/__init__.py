"""Reading a store's objects, and taking them apart for the comparison."""
