"""Creating, altering and dropping each kind of object, for the planner."""
