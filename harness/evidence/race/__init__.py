"""The part of a search for races that needs no database: which schedules of two transactions to try."""
