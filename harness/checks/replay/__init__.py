"""Replays the calls through which the tests reach a change."""
