"""One gallery on many devices, through PostgreSQL."""
