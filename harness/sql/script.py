"""Splits a SQL script into statements where psql would. It only scans, so that a run need not import a parser."""

import itertools
import re
from dataclasses import dataclass, replace
from typing import cast

from harness.core.engines import Engine
from harness.sql.lexer import Lexeme, tokens

_END_OF_DATA = re.compile(r"^\\\.[ \t\r]*$|\Z", re.MULTILINE)
_SENDS_THE_STATEMENT = re.compile(r"\\(?:g|gx|gset|gexec)\b")


@dataclass(frozen=True)
class Statement:
    text: str
    """Without the comments around it and without its semicolon. A psql command keeps its backslash."""
    line: int
    sent_by: str = ""
    """The psql command that ends it in place of a semicolon, such as `\\gset old_`."""
    copy_data: str | None = None
    """The lines that follow `COPY ... FROM stdin`."""
    is_added: bool = False
    """A BEGIN or COMMIT that stands for a migration tool's transaction, and that the file does not hold."""

    @property
    def is_psql_command(self) -> bool:
        return self.text.startswith("\\")

    def outline(self, most: int | None = None) -> str:
        """Its first tokens in capitals, a space apart, with `'` for a string and `"` for a quoted name."""
        blanks = {"string": "'", "name": '"'}
        code = (token for token in tokens(self.text) if token.kind != "comment")
        return " ".join(blanks.get(token.kind) or token.text.upper() for token in itertools.islice(code, most))


def split_statements(text: str, engine: Engine = "postgresql") -> list[Statement]:
    statements: list[Statement] = []
    position, counted_to, line = 0, 0, 1
    while True:
        body, ending = _next_statement(text, engine, position)
        if not body and not ending:
            return statements
        position = ending.end if ending else len(text)
        command = ending.text.rstrip("\\").strip() if ending and ending.kind == "psql" else ""
        if not body and not (ending and command):
            continue
        start = body[0].start if body else cast(Lexeme, ending).start
        line += text.count("\n", counted_to, start)
        counted_to = start
        if not body and command.startswith("\\gset") and statements and not statements[-1].is_psql_command:
            # psql would run the statement before the semicolon a second time. Once is what its writer means.
            statements[-1] = replace(statements[-1], sent_by=command)
            continue
        if not body:
            statements.append(Statement(command, line))
            continue
        data = None
        if engine == "postgresql" and _reads_stdin(body):
            data, position = _copy_data(text, position)
        statements.append(Statement(text[start : body[-1].end], line, command, data))


def _next_statement(text: str, engine: Engine, start: int) -> tuple[list[Lexeme], Lexeme | None]:
    """The next statement's tokens, and the semicolon or psql command that ends it."""
    body: list[Lexeme] = []
    parentheses = blocks = 0
    for token in tokens(text, engine, start):
        if token.kind == "comment":
            continue
        if token.kind == "psql" and (not body or _SENDS_THE_STATEMENT.match(token.text)):
            return body, token
        if token.text == ";" and parentheses <= 0 and blocks <= 0:
            return body, token
        if token.kind == "symbol":
            parentheses += (token.text == "(") - (token.text == ")")
        elif token.kind == "word" and body and not parentheses:
            blocks += _block_change(body[-1].text.upper(), token.text.upper(), inside=blocks > 0)
        body.append(token)
    return body, None


def _block_change(previous: str, word: str, *, inside: bool) -> int:
    """A routine's BEGIN ATOMIC body holds semicolons, up to the END that no CASE claims."""
    if not inside:
        return (previous, word) == ("BEGIN", "ATOMIC")
    if previous in (".", "AS"):
        return 0
    return (word == "CASE") - (word == "END")


def _reads_stdin(body: list[Lexeme]) -> bool:
    words = (token.text.upper() for token in body)
    return next(words) == "COPY" and ("FROM", "STDIN") in itertools.pairwise(words)


def _copy_data(text: str, statement_end: int) -> tuple[str, int]:
    start = text.find("\n", statement_end) + 1 or len(text)
    marker = cast(re.Match[str], _END_OF_DATA.search(text, start))
    return text[start : marker.start()], marker.end()
