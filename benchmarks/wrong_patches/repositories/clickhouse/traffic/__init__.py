"""Page-view statistics."""
