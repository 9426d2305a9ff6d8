"""`querywright stats`: sums over the recorded runs."""
