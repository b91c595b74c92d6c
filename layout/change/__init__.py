"""Everything that alters a store which is in use. The gate never imports it."""
