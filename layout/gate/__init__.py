"""Reading a store, and initialising an empty one. It is what an application runs at every start."""
