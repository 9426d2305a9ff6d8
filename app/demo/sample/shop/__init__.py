"""Reports for a small shop."""
