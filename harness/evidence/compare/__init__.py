"""Runs two queries on generated data, and shows the fewest rows on which they disagree. Start at `entry.compare`."""
