"""What the data generator should read of a script."""

from collections.abc import Iterable, Iterator

from harness.sql.lexer import tokens
from harness.sql.script import Statement


def script_hints(statements: Iterable[Statement]) -> list[str]:
    """Each statement, and the code that it holds in strings: a DO block's body, and what that body executes."""
    return [hint for statement in statements if not statement.is_psql_command for hint in _with_bodies(statement.text)]


def _with_bodies(text: str, *, in_body: bool = False) -> Iterator[str]:
    yield text
    for token in tokens(text):
        if token.kind == "string" and token.text.startswith("$"):
            tag = token.text.index("$", 1) + 1
            yield from _with_bodies(token.text[tag:-tag], in_body=True)
        elif token.kind == "string" and in_body:
            yield token.text.lstrip("eE")[1:-1].replace("''", "'")
