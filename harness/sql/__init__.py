"""Reading SQL: scripts, placeholders, and statements. `parse.parse` says what a statement means."""
