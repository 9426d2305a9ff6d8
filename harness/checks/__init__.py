"""One file a check: each compares the base with the patched tree."""
