"""Which line of a migration in code sent a statement. No tool says, so it goes by the words that they share."""

import re
from collections import Counter

from harness.core.text import lower_words
from harness.migrations.tool import MigrationFile

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_RUNS = "run execute raw query"
_IN_CODE = {
    "drop": "remove delete", "null": "nullable", "type": "alter",
    "select": _RUNS, "update": _RUNS, "insert": _RUNS, "delete": _RUNS,
}  # fmt: skip
"""How the tools' operations spell SQL's words."""


def line_of(migration: MigrationFile, statement: str, *, up: bool) -> int | None:
    operations = [(each.line, names_and_parts(each.text)) for each in migration.tool.operations(migration.file, up=up)]
    wanted = names_and_parts(statement)
    wanted |= {word for own in wanted for word in _IN_CODE.get(own, "").split()}
    uses = Counter(word for _, words in operations for word in words)
    # A word tells more the fewer operations have it. Of two that fit alike, the shorter has less else to do.
    fits = [(sum(1 / uses[word] for word in words & wanted), -len(words), -line) for line, words in operations]
    return -max(fits)[2] if fits else None


def names_and_parts(text: str) -> set[str]:
    """Whole names and their parts, since a framework builds the names of tables and keys from those in its code."""
    return lower_words(text) | {part.lower() for part in _WORD.findall(text)}
