"""Errors, sorted by who can act on them."""


class QuerywrightError(Exception):
    """The run cannot start or go on. The message is one line for the user: the cause, then the remedy."""


class ToolError(Exception):
    """The model asked for something that cannot be done. The message goes back to it, and the run goes on."""
