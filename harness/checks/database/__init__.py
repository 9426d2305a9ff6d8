"""The checks that hold a patch to the evidence engines."""
