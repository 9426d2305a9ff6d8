"""Whose statements a migration breaks: only the base's, as during a deploy, or the patched code's too."""

from collections.abc import Iterable, Sequence

from harness.checks.database.captures import Capture
from harness.checks.pairing.traffic import Traffic
from harness.core.rehearsal import Hazard
from harness.core.text import counted, one_line
from harness.dialects.database import Database
from harness.sql.parse import Sql

_WHEN = "Code that still does this fails once the migration has run, as the old code may during a deploy."


def who_breaks(hazard: Hazard, captures: Sequence[Capture], migrated: Database) -> str:
    """The hazard's own statement is made up, so this replays those that each side really sent."""
    table = _table_of(hazard)
    sides = {"The base's code": [each.before for each in captures], "The patched code": [c.after for c in captures]}
    sentences = [_WHEN]
    for code, runs in sides.items():
        sent = _sent_to(migrated, table, runs)
        if broken := next((sql for sql in sent if migrated.refuses(sql.text, hazard)), None):
            sentences.append(f"{code} breaks: in {sent[broken]}, it sends `{one_line(broken.text, 160)}`.")
        elif sent:
            sentences.append(f"{code} was not seen to break, in {counted(len(sent), 'statement')} that it sent there.")
        else:
            sentences.append(f"{code} was not seen to use {table}.")
    return " ".join(sentences)


def is_made_up(hazard: Hazard, captures: Sequence[Capture], migrated: Database) -> bool:
    """Few keys are named by an ON CONFLICT, so the loss of one breaks callers only if code was seen to name it.

    The account still leaves the lost key unexamined, for the rows that it now lets in.
    """
    if not hazard.caller.endswith(" DO NOTHING"):
        return False
    sent = _sent_to(migrated, _table_of(hazard), [run for each in captures for run in (each.before, each.after)])
    return not any(migrated.refuses(sql.text, hazard) for sql in sent)


def _table_of(hazard: Hazard) -> str:
    return (hazard.table or "").rpartition(".")[2].strip('"').lower()


def _sent_to(database: Database, table: str, runs: Iterable[Traffic]) -> dict[Sql, str]:
    """Each with the test that sent it. Writes come first, since a value may be all that is wrong with one."""
    queries = ((test, each.sql) for run in runs for test, sent in run.queries.items() for each in sent)
    found = {sql: test for test, sql in queries if sql.dialect == database.engine and table in sql.tables}
    return dict(sorted(found.items(), key=lambda item: item[0].is_read))
