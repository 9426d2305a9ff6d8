"""Runs the model's SQL on a PostgreSQL server that must stay exactly as it is."""

import re
from contextlib import closing

import psycopg
from psycopg import sql

from harness.dialects.postgresql.probe import cancelled_after, explain, run_statement
from harness.dialects.postgresql.server import Postgres
from harness.dialects.probe import CELL_CHARACTERS, MAX_ROWS, READ_ONLY, ProbeResult, up_to_first_error
from harness.sql.lexer import tokens
from harness.sql.script import Statement

_READING_WORDS = ("SELECT", "WITH", "VALUES", "TABLE", "SHOW", "EXPLAIN", "(")
# A read-only transaction allows all of these. They act outside it, run SQL from a string, or show passwords.
_REFUSED_NAMES = re.compile(
    r"dblink\w*|lo_(?:import|export)|pg_(?:terminate|cancel)_backend|pg_(?:try_)?advisory\w*|pg_logical_\w+"
    r"|pg_\w+_replication_slot|pg_replication_slot_advance|pg_stat\w*_reset\w*|pg_(?:read|ls|file)_\w+|pg_reload_conf"
    r"|set_config|query_to_xml\w*|(?:table|schema|database)_to_xml\w*|ts_stat|ts_rewrite|crosstab\d?|connectby"
    r"|http(?:_(?:get|post|put|patch|delete|head))?|pg_authid|pg_shadow|pg_user_mappings?|pg_subscription"
)
# Inside a SECURITY DEFINER function the role cannot be changed back. The rollback takes the function away again.
_WITHOUT_PRIVILEGES = """
CREATE FUNCTION pg_temp.querywright_probe(query text, most int, width int)
RETURNS TABLE (names text[], cells text[]) LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE found_row record;
BEGIN
  FOR found_row IN EXECUTE query LOOP
    SELECT array_agg(key ORDER BY place), array_agg(left(value, width) ORDER BY place) INTO names, cells
    FROM json_each_text(row_to_json(found_row)) WITH ORDINALITY AS cell(key, value, place);
    RETURN NEXT;
    most := most - 1;
    EXIT WHEN most = 0;
  END LOOP;
END $$;
ALTER FUNCTION pg_temp.querywright_probe OWNER TO pg_read_all_data;
SET LOCAL row_security = off
"""


def probe_supplied_postgres(server: Postgres, text: str, seconds: float) -> list[ProbeResult]:
    """Each statement gets a connection and a read-only transaction of its own, which is never committed."""
    return up_to_first_error(text, "postgresql", lambda statement: _probe(server, statement, seconds))


def _probe(server: Postgres, statement: Statement, seconds: float) -> ProbeResult:
    if refusal := _refusal(statement):
        return ProbeResult(statement.text, error=refusal)
    with closing(server.connect()) as connection, cancelled_after(connection, seconds):
        try:
            connection.execute("BEGIN")
            # Waiting for a lock would queue the application's own statements behind ours.
            connection.execute("SET LOCAL lock_timeout = '2s'; SET LOCAL standard_conforming_strings = on")
            connection.execute(sql.SQL("SET LOCAL statement_timeout = {}").format(max(1, int(seconds * 1000))))
            if connection.execute("SELECT rolsuper FROM pg_roles WHERE rolname = session_user").fetchone() == (True,):
                return _probe_without_privileges(connection, statement)
            connection.execute("SET TRANSACTION READ ONLY")
            return run_statement(connection, statement)
        except psycopg.Error as error:
            return ProbeResult(statement.text, error=explain(error).partition("\nCONTEXT:")[0])


def _probe_without_privileges(connection: psycopg.Connection, statement: Statement) -> ProbeResult:
    try:
        connection.execute(_WITHOUT_PRIVILEGES)
    except (psycopg.errors.UndefinedObject, psycopg.errors.ReadOnlySqlTransaction):
        return ProbeResult(
            statement.text,
            error="The supplied role is a superuser, whose privileges cannot be dropped on a replica or before "
            "PostgreSQL 14. Supply a role that can only read.",
        )
    connection.execute("SET TRANSACTION READ ONLY")
    call = "SELECT * FROM pg_temp.querywright_probe(%s, %s, %s)"
    found = connection.execute(call, (statement.text, MAX_ROWS + 1, 2 * CELL_CHARACTERS)).fetchall()
    return ProbeResult.of_rows(statement.text, (found[0][0] or ()) if found else (), [row[1] or () for row in found])


def _refusal(statement: Statement) -> str | None:
    if (word := statement.outline(1)) not in _READING_WORDS:
        return f"{READ_ONLY}, and {word} is not one."
    previous = ""
    for token in tokens(statement.text):
        name = token.text.strip('"').lower()
        if token.kind in ("word", "name") and _REFUSED_NAMES.fullmatch(name):
            return f"{READ_ONLY}, and {name} reaches further than that."
        if token.kind == "name" and previous == "&":
            return f"{READ_ONLY}, and names may not be written with escapes."
        previous = token.text
    return None
