"""The SQLite gallery: enrol, match, maintain."""
