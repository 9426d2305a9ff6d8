"""Makes the code under test wrong in one place at a time, to see whether new tests notice."""
