"""Scores `rehearse` on labelled migrations, beside squawk: python benchmarks/rehearse.py CASE_FOLDER

The folder holds migrations.jsonl, one object a line with `id`, `schema`, `migration` and `hazards`. Every witness is
also replayed with psql. squawk names rules rather than hazards, so `SQUAWK_RULES` says what each rule warns of; its
rules on style and timeouts, which nearly every migration trips, count for nothing.

`benchmarks/cases` is such a folder. The engine was developed on those, so they guard it and do not measure it.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from psycopg.conninfo import make_conninfo

from harness.checks.database.rule_search import rehearse_with_rules
from harness.core.rehearsal import Hazard
from harness.core.settings import Settings
from harness.dialects.postgresql.schema import load_postgres_schema
from harness.dialects.postgresql.server import Postgres
from harness.dialects.postgresql.version import postgres_programs
from harness.dialects.registry import dialect_of
from harness.evidence.deadline import DEFAULT_SECONDS
from harness.sql.files import SqlFile

EXACT_TARGET = 0.95
SQUAWK_RULES = {
    "adding-field-with-default": {"blocks_writes"},
    "adding-foreign-key-constraint": {"blocks_writes", "fails_on_data"},
    "adding-not-nullable-field": {"blocks_writes", "fails_on_data", "breaks_callers"},
    "adding-required-field": {"fails_on_data", "breaks_callers"},
    "adding-serial-primary-key-field": {"blocks_writes"},
    "ban-create-domain-with-constraint": {"blocks_writes"},
    "ban-drop-column": {"data_loss", "breaks_callers"},
    "ban-drop-default": {"breaks_callers"},
    "ban-drop-table": {"data_loss", "breaks_callers"},
    "ban-truncate-cascade": {"data_loss"},
    "changing-column-type": {"blocks_writes"},
    "constraint-missing-not-valid": {"blocks_writes", "fails_on_data"},
    "disallowed-unique-constraint": {"blocks_writes", "fails_on_data"},
    "renaming-column": {"breaks_callers"},
    "renaming-table": {"breaks_callers"},
    "require-concurrent-index-creation": {"blocks_writes"},
}


@dataclass(frozen=True)
class Score:
    label: set[str]
    ours: set[str]
    squawks: set[str]
    replays: bool
    complete: bool
    seconds: float


def score(server: Postgres, schema: str, migration: str, label: set[str]) -> Score:
    with server.scratch_database() as database:
        load_postgres_schema(server, database, [SqlFile("schema", schema)])
        started = time.perf_counter()
        result = rehearse_with_rules(server.database(database), SqlFile("migration", migration), DEFAULT_SECONDS)
        seconds = time.perf_counter() - started
        replays = all(replay(server, database, migration, hazard) for hazard in result.hazards)
    squawks = {kind for advice in result.advice for kind in SQUAWK_RULES.get(advice.rule, ())}
    return Score(label, set(result.kinds), squawks, replays, result.complete, seconds)


def replay(server: Postgres, database: str, migration: str, hazard: Hazard) -> bool:
    """The rows load; the migration fails on them only where that is the claim; a caller works before and not after."""
    with server.scratch_database(database) as copy:
        argv = [f"{postgres_programs()}/psql", "-Xq", "-vON_ERROR_STOP=1", make_conninfo(server.conninfo, dbname=copy)]

        def runs(script: str) -> bool:
            return subprocess.run(argv, input=script, text=True, capture_output=True, check=False).returncode == 0

        caller = f"BEGIN; {hazard.caller}; ROLLBACK;"
        if hazard.kind in ("access", "integrity"):
            return runs(hazard.rows) and runs(migration) and runs(caller)
        if hazard.kind == "breaks_callers":
            return runs(hazard.rows) and runs(caller) and runs(migration) and not runs(caller)
        return runs(hazard.rows) and runs(migration) == (hazard.kind != "fails_on_data")


def summary(name: str, pairs: list[tuple[set[str], set[str]]]) -> str:
    safe, unsafe = [found for label, found in pairs if not label], [found for label, found in pairs if label]
    return (
        f"{name}: exact hazards {sum(label == found for label, found in pairs)} of {len(pairs)}; "
        f"unsafe flagged {sum(map(bool, unsafe))} of {len(unsafe)}; safe flagged {sum(map(bool, safe))} of {len(safe)}"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    scores = []
    with dialect_of("postgresql").open_server(Settings.load()) as server:
        for line in (parser.parse_args().folder / "migrations.jsonl").read_text().splitlines():
            case = json.loads(line)
            scores.append(it := score(server, case["schema"], case["migration"], set(case["hazards"])))
            mark = "WRONG" if it.ours != it.label else "ok   " if it.replays else "NO REPLAY"
            print(f"{mark} {it.seconds:5.2f} s  {case['id']}: {', '.join(sorted(it.ours)) or 'safe'}")
    print(summary("rehearse", [(it.label, it.ours) for it in scores]))
    print(summary("squawk  ", [(it.label, it.squawks) for it in scores]))
    times = [it.seconds for it in scores]
    print(f"Witnesses replay in {sum(it.replays for it in scores)} of {len(scores)} cases.")
    print(f"Safe but incomplete: {sum(not (it.label or it.complete) for it in scores)}.")
    print(f"Median {statistics.median(times):.2f} s, slowest {max(times):.2f} s, on a running server.")
    exact = sum(it.ours == it.label for it in scores) >= EXACT_TARGET * len(scores)
    return 0 if exact and all(it.replays and (it.label or not it.ours) for it in scores) else 1


if __name__ == "__main__":
    sys.exit(main())
