"""Runs the model's SQL on ClickHouse, in bounded time and space."""

import json
from contextlib import closing
from typing import IO, cast

import urllib3
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import Error as ClickHouseError

from harness.dialects.clickhouse.ddl import code_tokens, unquoted
from harness.dialects.clickhouse.server import ClickHouse, error_message
from harness.dialects.probe import MAX_ROWS, READ_ONLY, ProbeResult, up_to_first_error
from harness.sql.script import Statement

_READING_WORDS = ("SELECT", "WITH", "FROM", "SHOW", "DESCRIBE", "DESC", "EXPLAIN", "EXISTS", "(")
_HARMLESS_TABLE_FUNCTIONS = {
    "numbers", "numbers_mt", "zeros", "zeros_mt", "generate_series", "generateseries", "view", "merge", "dictionary",
}  # fmt: skip
# These evaluate expressions that stand inside a string, where only readonly=1 can stop them.
_HARMLESS_AT_LEVEL_1 = {"format", "values", "generaterandom", "null"}
_SCALAR_WAYS_OUT = {"file", "catboostevaluate", "hascolumnintable"}
_FORMAT = "JSONCompactEachRowWithNames"
_MAX_BYTES = 4 * 2**20
_CANCELLED = 394


def probe_clickhouse(
    server: ClickHouse, database: str | None, text: str, seconds: float, *, read_only: bool
) -> list[ProbeResult]:
    """Run statements up to the first error. Unless `read_only`, the database must be one that is thrown away."""
    with closing(server.client(database, seconds + 5)) as client:
        # A user who is already read-only may change no setting, not even to a stricter value.
        level = client.server_settings["readonly"].value
        limits: dict[str, object] = {"max_result_rows": MAX_ROWS + 1, "result_overflow_mode": "break"}
        limits = {} if level == "1" else limits | ({"readonly": 1} if read_only and level == "0" else {})
        limits = {name: value for name, value in limits.items() if not client.server_settings[name].readonly}
        at_level_1 = level == "1" or "readonly" in limits
        forbidden = _ways_out(client, at_level_1) if read_only else set()

        def run(statement: Statement) -> ProbeResult:
            if read_only and (refusal := _refusal(statement.text, forbidden, at_level_1)):
                return ProbeResult(statement.text, error=refusal)
            try:
                with server.deadline(seconds) as query_id:
                    if code_tokens(statement.text)[0].text.upper() not in _READING_WORDS:
                        client.command(statement.text, settings={"query_id": query_id})
                        return ProbeResult(statement.text, status="done")
                    result = _read(client, statement.text, {**limits, "query_id": query_id})
                    if result.more_rows:
                        server.kill(query_id)
                    return result
            except ClickHouseError as error:
                late = error.code == _CANCELLED
                return ProbeResult(
                    statement.text, error="The statement ran out of time." if late else error_message(error)
                )

        return up_to_first_error(text, "clickhouse", run)


def _read(client: Client, statement: str, settings: dict[str, object]) -> ProbeResult:
    code = code_tokens(statement)
    named_format = len(code) > 2 and code[-2].text.upper() == "FORMAT" and code[-1].kind == "word"
    query = statement[: code[-2].start] if named_format else statement
    try:
        with closing(cast(IO[bytes], client.raw_stream(query, settings=settings, fmt=_FORMAT))) as reply:
            data = reply.read(_MAX_BYTES)
    except urllib3.exceptions.HTTPError as error:
        return ProbeResult(statement, error=f"The reply broke off: {error}")
    lines = data.decode(errors="replace").split("\n")[:-1]
    try:
        header, *rows = [json.loads(line, parse_float=str) for line in lines[: MAX_ROWS + 2]] or [[]]
    except ValueError:
        # A server that fails after its first rows can only append the error to them.
        return ProbeResult(statement, error=error_message(ClickHouseError("\n".join(lines)[-2000:])))
    if len(data) == _MAX_BYTES and len(rows) <= MAX_ROWS:
        return ProbeResult(statement, error="The rows are too wide to show. Select less of them.")
    return ProbeResult.of_rows(statement, header, [[_text(cell) for cell in row] for row in rows])


def _text(cell: object) -> str | None:
    return cell if cell is None or isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)


def _ways_out(client: Client, at_level_1: bool) -> set[str]:
    """Table functions that reach files and other hosts, which readonly=2 allows."""
    names = client.query("SELECT lower(name) FROM system.table_functions").result_columns[0]
    return set(names) - _HARMLESS_TABLE_FUNCTIONS - (_HARMLESS_AT_LEVEL_1 if at_level_1 else set())


def _refusal(statement: str, forbidden: set[str], at_level_1: bool) -> str | None:
    code = code_tokens(statement)
    if (word := code[0].text.upper()) not in _READING_WORDS:
        return f"{READ_ONLY}, and {word} is not one."
    texts = ["", *(token.text.lower() for token in code), "", ""]
    for token, before, following, third in zip(code, texts, texts[2:], texts[3:], strict=False):
        name = "" if token.kind == "string" else unquoted(token).lower()
        if "\\" in name:
            return f"{READ_ONLY}, and names may not be written with escapes."
        if following == "(" and (name in forbidden or name in _SCALAR_WAYS_OUT):
            return f"{READ_ONLY}, and {name}() reaches further than that."
        # Level 1 allows these too, and a function can be passed by its bare name, as to arrayMap or APPLY.
        if name in _SCALAR_WAYS_OUT and before != ".":
            return f"{READ_ONLY}, and {name} names a function that reaches further. Write a column as table.{name}."
        if (name, third) == ("settings", "=") and not at_level_1:
            return f"{READ_ONLY}, and a setting can hold an expression that reaches further than that."
        if (name, following) in (("into", "outfile"), ("insert", "into"), ("parallel", "with")):
            return f"{READ_ONLY}, and this one writes."
    return None
