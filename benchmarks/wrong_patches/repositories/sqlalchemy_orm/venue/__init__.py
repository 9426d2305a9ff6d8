"""A theatre's box office."""
