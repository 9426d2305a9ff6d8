"""Task and checkout in, patch and report out."""
