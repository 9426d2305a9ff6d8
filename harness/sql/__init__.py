"""Finding the SQL that a patch changes."""
