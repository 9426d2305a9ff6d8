"""Rehearses consecutive migrations of real projects, and prints each hazard beside squawk's rules, for reading.

    python -m benchmarks.real_migrations FOLDER:FIRST:COUNT ...

FOLDER holds a project's SQL migrations, and FIRST is the place of the first one to rehearse, from 1. Each runs on
the schema that the earlier ones build. Whether a hazard is true takes reading, so that is not counted here.

The published figure is for onlook-dev/onlook at ab9333d4 (0006 to 0018), usekaneo/kaneo at 367132d0 (0030 to 0042), and
the last 14 of documenso/documenso at 75330166. One statement often has several hazards, so they do not pair up with
squawk's warnings.
"""

import argparse
from collections import Counter
from pathlib import Path

from benchmarks.rehearse import SQUAWK_RULES, replay
from harness.checks.database.rule_search import rehearse_with_rules
from harness.core.errors import QuerywrightError
from harness.core.settings import Settings
from harness.dialects.postgresql.server import Postgres
from harness.dialects.registry import dialect_of
from harness.evidence.deadline import DEFAULT_SECONDS
from harness.migrations import read_migration, read_schema


def rehearse_in_turn(server: Postgres, folder: Path, first: int, count: int, totals: Counter[str]) -> None:
    paths = [Path(file.name) for file in read_schema([folder]) if Path(file.name).is_file()]
    for path in paths[first - 1 : first - 1 + count]:
        file = read_migration(path)
        with server.scratch_database() as name:
            try:
                (database := server.database(name)).load([*read_schema([folder], before=path), *file.needs])
                seen = rehearse_with_rules(database, file, DEFAULT_SECONDS)
            except QuerywrightError as error:
                print(f"\n{path}: not rehearsed: {error}")
                totals["not rehearsed"] += 1
                continue
            rules = [each for each in seen.advice if each.rule in SQUAWK_RULES]
            print(f"\n{path}", *(f"  incomplete: {each}" for each in seen.shortfalls), sep="\n")
            for hazard in seen.hazards:
                mark = "" if replay(server, name, file.text, hazard) else " (psql did not repeat it)"
                print(f"  {hazard.kind}, line {hazard.line}: {hazard.message}{mark}")
        print(*(f"  squawk, line {each.line}: {each.rule}\n" for each in rules), sep="", end="", flush=True)
        totals.update({"migrations": 1, "incomplete": not seen.complete, "hazards": len(seen.hazards)})
        totals.update({"squawk's warnings of a hazard": len(rules), "squawk's others": len(seen.advice) - len(rules)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("targets", nargs="+", metavar="FOLDER:FIRST:COUNT")
    totals = Counter[str]()
    for folder, first, count in (target.rsplit(":", 2) for target in parser.parse_args().targets):
        with dialect_of("postgresql").open_server(Settings.load()) as server:
            rehearse_in_turn(server, Path(folder), int(first), int(count), totals)
    print("\n" + ", ".join(f"{label}: {number}" for label, number in totals.items()))
