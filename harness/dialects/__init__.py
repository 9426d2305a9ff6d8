"""What is particular to each database: so far, reading its catalog as a list of objects."""
