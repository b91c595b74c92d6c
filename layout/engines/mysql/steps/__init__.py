"""Running a step's statements, and telling what they do to the store's values."""
