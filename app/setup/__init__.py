"""Registers the GitHub App from its manifest."""
