"""The adapters for SQLite's drivers, and for D1's API."""
