"""The project's other functions that write to the same tables as a changed one, going by the tests' map."""

from collections.abc import Iterator, Set

from harness.checks.suite.reach_map import ReachMap
from harness.languages.piece import Piece
from harness.languages.registry import reader_of
from harness.project.testing import belongs_to_tests
from harness.workspace.tree import Tree

_MOST = 8


def rivals_of(piece: Piece, tables: Set[str], known: ReachMap, tree: Tree) -> list[str]:
    """As `path:name`, the nearest and the most tested first. Every test that runs one changes or locks such rows.

    A plain INSERT does not count, since that is how tests make their own rows.
    """
    queries = {key: sql for table in tables for key, sql in known.queries_naming(table).items()}
    writers = {key for key, sql in queries.items() if sql.tables & tables and (sql.writes or sql.locks)}
    writers -= {key for key in writers if queries[key].kind == "insert" and "conflict" not in queries[key].words}
    tests: dict[tuple[str, int], list[bool]] = {}
    for test, ran in known.by_test.items():
        writes = not writers.isdisjoint(known.sent.get(test, ()))
        for place in ((path, line) for path, lines in ran.items() for line in lines):
            tests.setdefault(place, []).append(writes)
    places = [place for place, writes in tests.items() if all(writes) and not belongs_to_tests(place[0])]
    places.sort(key=lambda place: (place[0] != piece.path, -len(tests[place]), place))

    def named() -> Iterator[str]:
        for path, line in (place for place in places[: 2 * _MOST] if not piece.holds(*place)):
            around = (each for each in reader_of(path).definitions(tree.text(path)) if line in each.lines)
            name = next((each.name for each in around if each.is_function), "_")
            # A private function counts on what its callers have locked.
            yield from [] if name.rpartition(".")[2].startswith("_") else [f"{path}:{name}"]

    return list(dict.fromkeys(named()))[:_MOST]
