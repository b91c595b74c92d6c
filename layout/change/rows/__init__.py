"""Finding the rows that a change would fail on, before it has changed anything."""
