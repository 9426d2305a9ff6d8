"""What psql does to a script before the server sees it: variables, `\\gset` and `\\if`."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from psycopg import sql

from harness.dialects.errors import SqlError
from harness.sql.lexer import tokens
from harness.sql.script import Statement, split_statements

# These change only what psql shows, or which database it talks to, and the harness chooses the database.
_IGNORED = {
    "restrict",
    "unrestrict",
    "connect",
    "c",
    "encoding",
    "echo",
    "qecho",
    "warn",
    "timing",
    "pset",
    "x",
    "t",
    "a",
}
_TRUE, _FALSE = {"t", "true", "y", "yes", "on", "1"}, {"f", "false", "n", "no", "off", "0"}


@dataclass
class _Branch:
    active: bool
    settled: bool
    """No later \\elif or \\else of this \\if can become active."""


@dataclass
class Psql:
    """One reading of a script."""

    file: str
    variables: dict[str, str] = field(default_factory=dict)
    position: int = 0
    """How many of the script's statements have been read."""
    _branches: list[_Branch] = field(default_factory=list)
    _generated: list[Statement] = field(default_factory=list)

    def statements(self, script: Iterable[Statement]) -> Iterator[Statement]:
        """What to send. Each is worked out only when asked for, since it may need the result of the one before."""
        for statement in script:
            self.position += 1
            if statement.is_psql_command:
                name, *arguments = statement.text[1:].split(maxsplit=1) or [""]
                if name in ("q", "quit") and self._active:
                    return
                self._obey(name, "".join(arguments), statement.line)
            elif self._active:
                yield replace(statement, text=_substitute(statement.text, self.variables))
                while self._generated:
                    yield self._generated.pop(0)

    def store(self, statement: Statement, columns: Sequence[str], rows: Sequence[Sequence[str | None]]) -> str | None:
        """Keep the result that \\gset or \\gexec asks for. Returns psql's complaint, if it has one."""
        command, *prefix = statement.sent_by.partition("--")[0].replace(";", " ").split() or [""]
        if command == "\\gexec":
            texts = (cell for row in rows for cell in row if cell)
            self._generated += [replace(it, line=statement.line) for text in texts for it in split_statements(text)]
        if command != "\\gset":
            return None
        if len(rows) != 1:
            return f"{'more than one row' if rows else 'no rows'} returned for \\gset"
        for column, value in zip(columns, rows[0], strict=True):
            name = "".join(prefix[:1]) + column
            if value is None:
                self.variables.pop(name, None)
            else:
                self.variables[name] = value
        return None

    @property
    def _active(self) -> bool:
        return all(branch.active for branch in self._branches)

    def _obey(self, name: str, arguments: str, line: int) -> None:
        if name in ("if", "elif", "else", "endif"):
            self._branch(name, arguments, line)
        elif not self._active or name in _IGNORED:
            return
        elif name == "set":
            variable, *values = self._words(arguments) or [""]
            self.variables[variable] = "".join(values)
        elif name == "unset":
            self.variables.pop(arguments, None)
        elif name in ("i", "ir", "include", "include_relative"):
            raise SqlError(self.file, line, f"psql's \\{name} is not followed. Name the included file itself")
        else:
            raise SqlError(self.file, line, f"psql's \\{name} is not supported. Use plain SQL here")

    def _branch(self, name: str, condition: str, line: int) -> None:
        if name == "if":
            self._branches.append(_Branch(active=False, settled=not self._active))
        elif not self._branches:
            raise SqlError(self.file, line, f"\\{name} has no matching \\if")
        if name == "endif":
            self._branches.pop()
            return
        branch = self._branches[-1]
        branch.active = not branch.settled and (name == "else" or self._holds(condition, line))
        branch.settled |= branch.active

    def _holds(self, condition: str, line: int) -> bool:
        value = "".join(self._words(condition)).lower()
        if value not in _TRUE | _FALSE:
            raise SqlError(self.file, line, f'\\if needs a boolean, not "{value}"')
        return value in _TRUE

    def _words(self, arguments: str) -> list[str]:
        words = re.findall(r"'((?:[^']|'')*)'|(\S+)", arguments)
        return [_substitute(bare, self.variables) or quoted.replace("''", "'") for quoted, bare in words]


def _substitute(text: str, variables: Mapping[str, str]) -> str:
    if not variables and ":{?" not in text:
        return text
    pieces, position = [], 0
    for token in tokens(text):
        if token.kind == "variable":
            pieces += [text[position : token.start], _value(token.text, variables)]
            position = token.end
    return "".join(pieces) + text[position:]


def _value(reference: str, variables: Mapping[str, str]) -> str:
    name, quote = reference.strip(":'\"{?}"), reference[1]
    if quote == "{":
        return str(name in variables).upper()
    if name not in variables:
        return reference
    if quote == "'":
        return sql.Literal(variables[name]).as_string()
    return sql.Identifier(variables[name]).as_string() if quote == '"' else variables[name]
