"""Whether the application sends a statement, or only a test or a framework does. The log does not say."""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from harness.checks.database.plan_subjects import kind_of
from harness.checks.pairing.pair import Sighting
from harness.checks.pairing.traffic import Traffic
from harness.checks.suite.observe import Observed, RunOptions
from harness.checks.suite.sides import SuiteRuns
from harness.languages.registry import reader_of
from harness.sql.parse import Parsed, Sql

_TESTS_A_STATEMENT = 10
_UNKNOWN = "the application"


def senders_of(seen: Sequence[Sighting], tests: SuiteRuns | None, sources: Mapping[str, str]) -> dict[str, str]:
    """For each kind of statement that is the application's, the function behind it. One that cannot be traced counts.

    The tests that send it run once more, with the calls of every function in `sources` timed.
    """
    wanted = {kind_of(each.sent.sql): each.sent.sql for each in seen}
    if not (wanted and tests):
        return dict.fromkeys(wanted, _UNKNOWN)
    functions = {
        (path, each.name.rpartition(".")[2]): "\n".join(text.split("\n")[each.lines.start - 1 : each.lines.stop - 1])
        for path, text in sources.items()
        for each in reader_of(path).definitions(text)
        if each.is_function
    }
    options = RunOptions(
        only_tests=sorted({test for each in seen for test in _tests_sending(each, tests.after)}),
        watch={path: [] for path, _ in functions},
        functions=[(path, name, 0) for path, name in functions],
        timeline=True,
        serial=True,
    )
    context = tests.context
    run = tests.suite.for_engines.run(tests.command, context.change.patched, options, context.seconds_left / 2)
    traffic = run.traffic or Traffic()
    found: dict[str, str] = {}
    untold = set(wanted)
    for test, sent in traffic.queries.items() if traffic.spans else ():
        for each in (each for each in sent if kind_of(each.sql) in wanted):
            untold.discard(kind := kind_of(each.sql))
            # An ORM may send a query after the function that built it has returned.
            builders = [
                call
                for call in traffic.calls_in(test)
                if call.end < each.received.time
                and _names_its_columns(functions.get((call.path, call.name), ""), each.sql)
            ]
            if calls := Sighting(traffic, each, test).calls or builders:
                found.setdefault(kind, f"`{calls[-1].name}` in {calls[-1].path}")
    return found | dict.fromkeys(untold, _UNKNOWN)


def _tests_sending(seen: Sighting, run: Observed) -> list[str]:
    """Spread over the suite, since neighbours tend to do the same."""
    keys = {key for key, sql in run.map.queries_like(seen.sent.sql).items() if sql.pattern == seen.sent.sql.pattern}
    tests = sorted(test for test, sent in run.map.sent.items() if not keys.isdisjoint(sent))
    return [test for test in [seen.test, *tests[:: len(tests) // _TESTS_A_STATEMENT + 1]] if run.outcome(test)]


def _names_its_columns(code: str, sql: Sql) -> bool:
    """Those that it filters or sorts by, as an ORM spells them."""
    clauses = sql.tree.find_all(exp.Where, exp.Order) if isinstance(sql, Parsed) else ()
    names = {_plain(column.name).removesuffix("id") for clause in clauses for column in clause.find_all(exp.Column)}
    names.discard("")
    return 2 * sum(name in _plain(code) for name in names) >= len(names) > 0


def _plain(text: str) -> str:
    return text.lower().replace("_", "")
