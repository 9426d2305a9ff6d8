"""Finds the SQL that a patch changes, and pairs the base's statements with the patch's."""
