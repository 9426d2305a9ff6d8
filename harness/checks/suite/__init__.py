"""Runs a project's tests and reads their outcomes, one test at a time where the runner allows."""
