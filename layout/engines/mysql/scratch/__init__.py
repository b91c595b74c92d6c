"""Preparing a layout's statements, and running them in a scratch area or an empty store."""
