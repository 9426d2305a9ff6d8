"""A search that cannot vouch for its subject says so, and one that can does not."""

import json
import os
import subprocess
import sys

import pytest

from harness.dialects.postgresql.schema import load_postgres_schema
from harness.evidence.compare.entry import compare as run_compare
from harness.evidence.compare.queries import CompareOptions, QuerySource
from harness.sql.files import SqlFile

SCHEMA = """
CREATE TABLE t (id int PRIMARY KEY, a int, rank int, at timestamptz);
CREATE TABLE closed (id int PRIMARY KEY CHECK (id <> id));
CREATE TABLE open (id int PRIMARY KEY, closed_id int REFERENCES closed);
CREATE TABLE sink (id int);
CREATE RULE discard AS ON INSERT TO sink DO INSTEAD NOTHING;
"""
NESTED = "SELECT id FROM (SELECT * FROM t {} ORDER BY id LIMIT 1000) s {}"
BUSY = "SELECT CASE WHEN count(*) > 1000 THEN {} ELSE count(*) END AS n FROM t"
SHORT = {
    "an order that the parser cannot read": (
        "SELECT id FROM t ORDER BY id USING <",
        "SELECT id FROM t ORDER BY id USING >",
        "a.sql was run but could not be parsed",
    ),
    "no legal row": (
        "SELECT id FROM open UNION TABLE closed",
        "SELECT id FROM open",
        "row was found for closed",
    ),
    "rows discarded": ("SELECT id FROM open UNION TABLE sink", "SELECT id FROM open", "discards what is inserted"),
    "no row": ("SELECT 1 AS a FROM sink", "SELECT 2 AS a FROM sink", "Neither query returned"),
    "always failing": ("SELECT id / 0 AS n FROM t", "SELECT id % 0 AS n FROM t", "division by zero"),
    "one answer": ("SELECT max(id) FROM sink WHERE false", "SELECT min(id) AS max FROM sink", "No data set made"),
    "a large limit": ("SELECT id FROM t LIMIT 1000", "SELECT id FROM t LIMIT 2000", "LIMIT of 1,000"),
    "a limit that no result reached": (
        "SELECT DISTINCT id % 3 AS n FROM t LIMIT 30",
        "SELECT DISTINCT id % 3 AS n FROM t LIMIT 40",
        "LIMIT of 30",
    ),
    "a filter moved across a limit": (NESTED.format("WHERE a > 0", ""), NESTED.format("", "WHERE a > 0"), "of 1,000"),
    "a branch behind a count": (BUSY.format(1), BUSY.format(2), "of 1,000"),
    "a masked value": ("SELECT random() * 2 AS r FROM t", "SELECT random() * 3 AS r FROM t", "from run to run"),
}
WHOLE = {
    "the same large limit": "SELECT id FROM t WHERE {} ORDER BY id LIMIT 1000",
    "an edit on one side of a limit": NESTED.format("WHERE {}", ""),
    "a count that lets small groups through": "SELECT a FROM t WHERE {} GROUP BY a HAVING count(*) < 1000",
    "a column named like a count": "SELECT id FROM t WHERE {} AND rank > 1000",
    "constants alone": "SELECT a FROM (VALUES (0)) AS v (a) WHERE {}",
    "an empty ancestor that nothing reads": "SELECT t.id FROM t JOIN open USING (id) WHERE {}",
}


@pytest.fixture(scope="module")
def compare(postgres):
    with postgres.scratch_database() as database:
        load_postgres_schema(postgres, database, [SqlFile("schema.sql", SCHEMA)])

        def run(before, after, **limits):
            queries = QuerySource(SqlFile("a.sql", before)), QuerySource(SqlFile("b.sql", after))
            return run_compare(postgres.database(database), *queries, CompareOptions(**limits))

        yield run


@pytest.mark.parametrize(("before", "after", "cause"), SHORT.values(), ids=SHORT)
def test_what_could_hide_a_difference_is_a_shortfall(compare, before, after, cause):
    found = compare(before, after)
    assert (found.differs, found.complete) == (False, False)
    assert cause in " ".join(found.shortfalls) and found.gaps == found.shortfalls


@pytest.mark.parametrize("query", WHOLE.values(), ids=WHOLE)
def test_what_cannot_hide_one_is_none(compare, query):
    found = compare(query.format("a > 0"), query.format("0 < a"))
    assert (found.witnesses, found.shortfalls) == ([], [])


def test_a_function_that_loses_its_guard_against_negative_arguments_differs(postgres):
    function = (
        "CREATE FUNCTION {}(rate numeric, hours int) RETURNS numeric LANGUAGE sql AS 'SELECT round({} / 900, 2)';"
    )
    schema = function.format("guarded", "rate * greatest(hours, 0)") + function.format("bare", "rate * hours")
    queries = [QuerySource(SqlFile(name, f"SELECT {name}($1, $2) AS pay")) for name in ("guarded", "bare")]
    with postgres.with_schema([SqlFile("schema.sql", schema)]) as database:
        for seed in range(4):
            assert run_compare(database, *queries, CompareOptions(seed=seed, one_witness=True)).differs


def test_a_slow_statement_is_a_shortfall_and_no_error(compare, monkeypatch):
    monkeypatch.setattr("harness.evidence.deadline.STATEMENT_SECONDS", 0.3)
    found = compare("SELECT id FROM t", "SELECT id FROM t WHERE pg_sleep(600 + id * 0) IS NOT NULL")
    assert found.witnesses == []
    assert "time limit" in found.shortfalls[0]


def test_a_witness_is_shrunk_to_the_end_although_the_deadline_passes(compare, monkeypatch):
    queries = "SELECT count(*) FROM t", "SELECT count(DISTINCT id / 2) AS count FROM t"
    whole = compare(*queries, one_witness=True)
    checks = iter(range(whole.data_sets - 1))
    # Time is up from the moment when the data set with the difference has been drawn.
    monkeypatch.setattr("harness.evidence.deadline.Deadline.check", lambda _: next(checks))
    monkeypatch.setattr("harness.evidence.deadline.Deadline.seconds_left", -1)
    assert compare(*queries, one_witness=True) == whole


@pytest.mark.parametrize("span", ["30 days", "31 days"])
def test_a_month_differs_from_a_number_of_days_whatever_the_date(compare, span):
    query = "SELECT id FROM t WHERE at >= now() - interval '{}'"
    assert "values" in compare(query.format("1 month"), query.format(span)).kinds


@pytest.fixture
def command(postgres, tmp_path):
    def run(name, *texts, hash_seed=0):
        paths = [tmp_path / f"{number}.sql" for number in range(len(texts) + 1)]
        for path, text in zip(paths, [SCHEMA, *texts], strict=True):
            path.write_text(text)
        environment = {**os.environ, "QUERYWRIGHT_POSTGRES_URL": postgres.conninfo, "PYTHONHASHSEED": str(hash_seed)}
        argv = [sys.executable, "-m", "app", name, "--json", "--schema", *paths]
        done = subprocess.run(argv, env=environment, capture_output=True, check=False)
        return done.returncode, json.loads(done.stdout)

    return run


@pytest.mark.parametrize(
    "arguments",
    [
        ("compare", "TABLE closed", "TABLE closed"),
        ("rehearse", "DELETE FROM closed"),
        ("race", "DELETE FROM closed", "DELETE FROM closed"),
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_command_does_not_pass_a_table_that_got_no_rows(command, arguments):
    status, report = command(*arguments)
    assert (status, report["complete"]) == (1, False)
    assert " for closed: " in report["shortfalls"][0] and report["gaps"] == report["shortfalls"]


def test_another_process_gives_the_same_report(command):
    queries = "SELECT count(a) AS n FROM t JOIN open USING (id)", "SELECT count(DISTINCT rank) AS n FROM t"
    first, second = (command("compare", *queries, hash_seed=seed) for seed in (1, 2))
    assert first == second and len(first[1]["witnesses"]) > 1
