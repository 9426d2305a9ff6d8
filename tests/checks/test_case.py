"""How a case is run."""

import pytest

from harness.checks.suite.cases import running_case
from harness.checks.suite.observe import RunOptions
from harness.core.records import Case
from tests.checks.conftest import patched

FILES = {
    ".querywright.toml": 'schema = ["migrations/*.sql"]\n',
    "migrations/001.sql": "CREATE TABLE invoices (id int PRIMARY KEY, currency text);\n",
}
OLD_ROW = "INSERT INTO invoices VALUES (1, NULL)"
REQUIRE = "ALTER TABLE invoices ALTER currency SET NOT NULL;\n"


@pytest.mark.parametrize(
    ("rows", "migration", "said", "migrated_rows"),
    [
        (OLD_ROW, f"UPDATE invoices SET currency = 'EUR';\n{REQUIRE}", "EUR", True),
        (OLD_ROW, REQUIRE, "The new migrations failed on the case's rows: migrations/002.sql", True),
        ("INSERT INTO invoices VALUES (1, 'EUR', 5)", "ALTER TABLE invoices ADD cents int;\n", "EUR", False),
    ],
)
def test_rows_are_loaded_before_new_migrations_unless_they_need_them(suites_of, rows, migration, said, migrated_rows):
    (suite,) = suites_of(FILES)
    command = "psql -Atc 'SELECT currency FROM invoices'"
    case = Case(title="", task_quote="", code_path="", code_quote="", rows=rows, command=command, expected="EUR")
    tree = patched(suite.prepared.checkout.base, {"migrations/002.sql": migration}).patched
    with running_case(case, suite.prepared, tree, 60, RunOptions()) as (ran, _):
        assert (ran.observation.output + ran.observation.error).startswith(said)
        assert (ran.observation.passed, ran.migrated_rows) == (said == "EUR", migrated_rows)


def test_the_start_of_a_long_exception_is_kept(suites_of):
    (suite,) = suites_of(FILES)
    script = "raise ValueError('affects a row twice\\n' + 'INSERT ...\\n' * 1000)"
    case = Case(title="", task_quote="", code_path="", code_quote="", script=script, expected="")
    with running_case(case, suite.prepared, suite.prepared.checkout.base, 60, RunOptions()) as (ran, _):
        assert "ValueError: affects a row twice" in ran.observation.error and len(ran.observation.error) < 2100


def test_the_tables_that_a_case_makes_are_known_to_its_statements(suites_of):
    (suite,) = suites_of(FILES)
    rows, command = "CREATE TABLE own (n int); INSERT INTO own VALUES (1)", "psql -Atc 'SELECT n FROM own'"
    case = Case(title="", task_quote="", code_path="", code_quote="", rows=rows, command=command, expected="1")
    with running_case(case, suite.prepared, suite.prepared.checkout.base, 60, RunOptions()) as (ran, _):
        (read,) = ran.traffic.queries["the case"]
        assert [each.text for each in ran.traffic.definitions_before(read)] == ["CREATE TABLE own (n int)"]
