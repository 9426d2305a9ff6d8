import json
import os
import subprocess
import sys

import pytest

from harness.core.errors import QuerywrightError
from harness.dialects.postgresql.schema import load_postgres_schema
from harness.evidence.compare.entry import compare as run_compare
from harness.evidence.compare.orderings import is_cut, is_ordered, tie_breakers
from harness.evidence.compare.queries import CompareOptions, QuerySource
from harness.migrations import read_schema
from harness.report.comparison import comparison_text
from harness.sql.files import SqlFile
from tests.support import SAMPLE

SCHEMA = r"""\restrict key
SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.orders (id int PRIMARY KEY, total int);
ALTER TABLE public.orders OWNER TO shop"""


@pytest.fixture
def command(tmp_path, postgres):
    def run(before, after, *options):
        for name, text in (("schema", SCHEMA), ("before", before), ("after", after)):
            (tmp_path / f"{name}.sql").write_text(text, encoding="utf-8-sig", newline="\r\n")
        argv = [sys.executable, "-m", "app", "compare", "--schema", "schema.sql", "before.sql", "after.sql", *options]
        environment = {**os.environ, "QUERYWRIGHT_POSTGRES_URL": postgres.conninfo}
        return subprocess.run(argv, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)

    return run


@pytest.fixture
def compare(postgres, shop):
    def run(before, after, **limits):
        queries = QuerySource(SqlFile("a", before)), QuerySource(SqlFile("b", after))
        return run_compare(postgres.database(shop), *queries, CompareOptions(**limits))

    return run


def test_json_for_files_as_people_save_them(command):
    done = command(
        "-- revenue\nSELECT sum(total) FROM orders; -- end", "SELECT sum(DISTINCT total)\nFROM orders", "--json"
    )
    report = json.loads(done.stdout)
    assert (done.returncode, report["differs"]) == (1, True)
    assert "grain" in report["kinds"]
    assert report["witness"].startswith("INSERT INTO orders")


def test_an_error_names_file_line_and_message(command):
    done = command("SELECT id FROM orders", "-- note\nSELECT id,\n  totl\nFROM orders")
    assert done.returncode == 2
    assert 'after.sql, line 3: column "totl" does not exist' in done.stderr


def test_each_shape_gets_its_own_smallest_witness(compare):
    found = compare("SELECT count(*) FROM orders", "SELECT count(DISTINCT weight) FROM orders")
    assert {witness.shape: len(witness.tables[0].rows) for witness in found.witnesses} == {"NULL": 1, "equal values": 2}
    assert any(line.split() == ["before", "after"] for line in comparison_text(found).splitlines())


def test_finding_nothing_says_how_much_was_tried(compare):
    text = comparison_text(compare("SELECT id FROM orders", "SELECT o.id FROM orders o"))
    assert text.startswith("No difference found in 160 data sets. The queries returned or wrote rows on 15")


@pytest.mark.parametrize("place", ["@who", "sqlc.arg(who)", "sqlc.arg('who')", "@who::int"])
def test_sqlc_s_placeholders_are_parameters(compare, place):
    found = compare(f"SELECT id FROM orders WHERE customer_id = {place}", "SELECT id FROM orders", one_witness=True)
    assert list(found.witnesses[0].parameters) == ["who"]
    assert found.witnesses[0].summary_for("mine", "yours") == "mine returns 0 rows, yours 1."


@pytest.mark.parametrize(
    ("before", "after", "sent"),
    [
        ("weight < sqlc.narg('most')", "weight < @most OR num_nulls(@most::float8) = 1", ["NULL"]),
        ("coalesce(weight, 0) < :most", "coalesce(weight, 0) < :most OR num_nulls(:most::float8) = 1", []),
    ],
    ids=["narg", "a column's coalesce"],
)
def test_null_is_tried_only_for_a_parameter_that_may_be_null(compare, before, after, sent):
    found = compare(*(f"SELECT id FROM orders WHERE {test}" for test in (before, after)), one_witness=True)
    assert [witness.parameters["most"] for witness in found.witnesses] == sent


@pytest.mark.parametrize(
    ("query", "ordered", "cut"),
    [
        ("(SELECT a FROM t) ORDER BY 1", True, False),
        ("(SELECT a FROM t ORDER BY 1)", True, False),
        ("VALUES (1), (2) ORDER BY 1 LIMIT 1", True, True),
        ("SELECT a FROM t UNION (SELECT b FROM u ORDER BY 1 FETCH FIRST ROW ONLY)", False, True),
        ("INSERT INTO t SELECT a FROM u ORDER BY 1", False, False),
        ("SELECT array_agg(a ORDER BY b) FROM t WHERE t.offset > 1 AND fetch_me", False, False),
        ("SELECT DISTINCT ON (a) b FROM t", False, True),
    ],
)
def test_where_a_query_sorts_and_cuts(query, ordered, cut):
    assert (is_ordered(query, "postgresql"), is_cut(query, "postgresql")) == (ordered, cut)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id FROM orders FOR UPDATE LIMIT 1",
        "SELECT DISTINCT ON (status, total) id FROM orders",
        "SELECT id FROM orders UNION SELECT id FROM customers OFFSET 1",
        "SELECT rank() OVER w FROM orders WINDOW w AS (ORDER BY id) LIMIT 1",
        "SELECT 1 WHERE 1 IN (SELECT id FROM orders ORDER BY status DESC NULLS LAST LIMIT 1)",
    ],
)
def test_ties_are_broken_in_sql_that_the_server_takes(postgres, shop, query):
    upwards, downwards = tie_breakers(query, "postgresql", lambda text: " 1 ASC" in text)
    assert "1 ASC NULLS LAST" in upwards and "1 DESC NULLS FIRST" in downwards
    with postgres.connect(shop) as connection:
        assert connection.execute(upwards).fetchall() == []


def test_an_open_order_is_reported_as_that(compare):
    found = compare("SELECT id FROM orders ORDER BY status, id", "SELECT id FROM orders ORDER BY status")
    assert not found.differs
    assert found.undetermined == ["after leaves the order of rows open where its ORDER BY ties."]


@pytest.mark.parametrize("reading", ["TABLE r", "SELECT max(n) AS n FROM r"])
def test_an_endless_query_is_stopped_by_its_size(compare, reading):
    endless = f"WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL TABLE r) {reading}"
    assert "stopped at the limit of" in compare("SELECT 1 AS n", endless).witnesses[0].after.error
    with pytest.raises(QuerywrightError, match="both queries were stopped at the limit"):
        compare(endless, endless)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("-- nothing", "holds no statement"),
        ("DELETE FROM orders;\nCOMMIT", "line 2: compare takes queries"),
        ("SELECT 1;\nSELECT 2", "line 2: this is a second query"),
    ],
)
def test_what_is_not_one_query_is_refused(compare, text, message):
    with pytest.raises(QuerywrightError, match=message):
        compare("SELECT 1", text)


@pytest.mark.parametrize("seed", range(4))
def test_an_unintended_difference_is_found_beside_the_intended_one(postgres, seed):
    before = (SAMPLE / "shop/queries/customer_revenue.sql").read_text()
    queries = [QuerySource(SqlFile("query", text)) for text in (before, before.replace("SUM(o", "SUM(DISTINCT o"))]
    with postgres.scratch_database() as database:
        load_postgres_schema(postgres, database, read_schema([SAMPLE / "db"]))
        witnesses = run_compare(postgres.database(database), *queries, CompareOptions(seed=seed)).witnesses
    assert {witness.shape for witness in witnesses} == {"fan-out", "equal values"}
