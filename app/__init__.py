"""The ways in: the command line, the GitHub App and the demo."""
