"""One planner, from any catalog to any other. An engine supplies only its DDL."""
