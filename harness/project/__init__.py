"""What a repository needs in order to run, and benches that provide it."""
