"""Moved to harness.databases."""

from harness.databases.lexer import Edit, edited
from harness.databases.tokens import Token, identifiers, tokenize

__all__ = ["Edit", "Token", "edited", "identifiers", "tokenize"]
