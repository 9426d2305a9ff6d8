"""Responses and Chat Completions behind one interface."""
