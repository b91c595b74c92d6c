"""The adapters for PostgreSQL's drivers."""
