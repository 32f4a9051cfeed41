"""The database and the run directories."""
