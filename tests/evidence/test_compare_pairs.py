"""Pairs of queries on PostgreSQL, each with the kind of difference that must be found, or None for no difference."""

import re

import psycopg
import pytest

from harness.evidence.compare.entry import compare
from harness.evidence.compare.queries import CompareOptions, QuerySource
from harness.sql.files import SqlFile

DIFFERING = {
    "sum distinct": ("SELECT sum(total) FROM orders", "SELECT sum(DISTINCT total) FROM orders", "grain"),
    "not in": (
        "SELECT id FROM customers c WHERE NOT EXISTS (SELECT FROM orders WHERE customer_id = c.id)",
        "SELECT id FROM customers WHERE id NOT IN (SELECT customer_id FROM orders)",
        "null",
    ),
    "sort key": ("SELECT id FROM orders ORDER BY total, id", "SELECT id FROM orders ORDER BY placed_at, id", "order"),
    "type": ("SELECT count(*) AS n FROM orders", "SELECT count(*)::int AS n FROM orders", "contract"),
    "division": ("SELECT 1 / nullif(total, 0) AS r FROM orders", "SELECT 1 / total AS r FROM orders", "error"),
    "list as an array": (
        "SELECT id FROM customers WHERE email = ANY('{x@y.example,z@y.example}')",
        "SELECT id FROM customers WHERE email = ANY('{x@y.example}')",
        "values",
    ),
    "uuid without hyphens": (
        "SELECT id FROM orders WHERE token = 'aa6dc044038c11f2b35c3feed1933b6a'",
        "SELECT id FROM orders WHERE false",
        "values",
    ),
    "limit size": ("SELECT id FROM orders LIMIT 20", "SELECT id FROM orders LIMIT 21", "values"),
    "dense rank": (
        "SELECT id FROM (SELECT id, rank() OVER (ORDER BY total) AS place FROM orders) o WHERE place <= 4",
        "SELECT id FROM (SELECT id, dense_rank() OVER (ORDER BY total) AS place FROM orders) o WHERE place <= 4",
        "order",
    ),
    "last day": (
        "SELECT id FROM orders WHERE placed_at >= '2021-03-01' AND placed_at < '2021-04-01'",
        "SELECT id FROM orders WHERE placed_at BETWEEN '2021-03-01' AND '2021-03-31 23:59:59'",
        "values",
    ),
    "summer time": (
        "SELECT (placed_at AT TIME ZONE 'Europe/Berlin')::date AS day FROM orders",
        "SELECT ((placed_at AT TIME ZONE 'UTC') + interval '1 hour')::date AS day FROM orders",
        "values",
    ),
    "around now": (
        "SELECT id FROM orders WHERE placed_at > now() - interval '30 days'",
        "SELECT id FROM orders WHERE placed_at > now() - interval '31 days'",
        "values",
    ),
    "clock in the result": (
        "UPDATE orders SET placed_at = now() + interval '7 days'",
        "UPDATE orders SET placed_at = now() + interval '8 days'",
        "values",
    ),
    "generated column": ("SELECT id FROM orders WHERE tax > 30", "SELECT id FROM orders WHERE tax >= 30", "values"),
    "like": (
        "SELECT id FROM customers WHERE name LIKE 'Mc%'",
        "SELECT id FROM customers WHERE name ILIKE 'Mc%'",
        "values",
    ),
    "view": ("SELECT id FROM paid_orders", "SELECT id FROM orders WHERE status = 'paid'", "values"),
    "function": ("SELECT spent(id) AS s FROM customers", "SELECT coalesce(spent(id), 0) AS s FROM customers", "null"),
    "materialized view": ("SELECT n FROM order_count", "SELECT count(customer_id) AS n FROM orders", "null"),
    "cycle": (
        "SELECT t.id FROM teams t JOIN members m ON m.id = t.lead_id",
        "SELECT t.id FROM teams t JOIN members m ON m.id = t.lead_id AND m.team_id = t.id",
        "values",
    ),
    "partition": ("SELECT count(*) FROM events", "SELECT count(*) FROM events_2031", "values"),
    "json": (
        "SELECT id FROM customers WHERE prefs->>'n' = '5'",
        """SELECT id FROM customers WHERE prefs @> '{"n": 5}'""",
        "values",
    ),
    "$1": ("SELECT id FROM orders WHERE total > $1", "SELECT id FROM orders WHERE total >= $1", "values"),
    "%s": (
        "SELECT id FROM orders WHERE total %% 2 = 0 AND status = %s",
        "SELECT id FROM orders WHERE total %% 2 = 0 AND status <> %s",
        "values",
    ),
    "%(name)s": (
        "SELECT id FROM orders WHERE %(who)s IS NULL OR customer_id = %(who)s",
        "SELECT id FROM orders WHERE customer_id = %(who)s",
        "values",
    ),
    ":name": (
        "SELECT id::text FROM orders WHERE id = ANY(:ids) ORDER BY id LIMIT :most",
        "SELECT id::text FROM orders JOIN unnest(CAST(:ids AS int[])) wanted ON wanted = id ORDER BY id LIMIT :most",
        "grain",
    ),
    "update": (
        "UPDATE orders SET total = 0 WHERE total < 10",
        "UPDATE orders SET total = 0 WHERE total <= 10",
        "values",
    ),
    "write inside with": (
        "WITH gone AS (DELETE FROM orders WHERE status = 'new' RETURNING id) SELECT 1 AS done",
        "WITH gone AS (DELETE FROM orders WHERE status <> 'paid' RETURNING id) SELECT 1 AS done",
        "values",
    ),
    "trigger": ("UPDATE orders SET total = 5", "UPDATE orders SET total = 5 WHERE total <> 5", "values"),
    "upsert": (
        "INSERT INTO customers (email, name) VALUES ($1, $2) ON CONFLICT DO NOTHING",
        "INSERT INTO customers (email, name) VALUES ($1, $2)",
        "error",
    ),
    "beside random": (
        "SELECT random(), total FROM orders",
        "SELECT random(), round(total) AS total FROM orders",
        "values",
    ),
}
SAME = {
    "tie-breaker dropped": ("SELECT id FROM orders ORDER BY total, id DESC", "SELECT id FROM orders ORDER BY total"),
    "open limit": ("SELECT id FROM orders LIMIT 1", "SELECT id FROM (SELECT id FROM orders ORDER BY total) o LIMIT 1"),
    "open pick": (
        "SELECT DISTINCT ON (customer_id) id FROM orders ORDER BY customer_id, total",
        "SELECT id FROM (SELECT id, row_number() OVER (PARTITION BY customer_id ORDER BY total, placed_at) n "
        "FROM orders) o WHERE n = 1",
    ),
    "open aggregate": ("SELECT array_agg(id) FROM orders", "SELECT array_agg(id ORDER BY total) FROM orders"),
    "float sum": (
        "SELECT sum(weight * 0.1::float8) AS s FROM orders",
        "SELECT sum(weight ORDER BY id DESC) * 0.1::float8 AS s FROM orders",
    ),
    "float array": (
        "SELECT ARRAY[weight / 3 * 3] AS a FROM orders",
        "SELECT ARRAY[weight * 0.1 * 10] AS a FROM orders",
    ),
    "average": (
        "SELECT avg(total) AS a FROM orders",
        "SELECT sum(total / 3) * 3 / nullif(count(*), 0) AS a FROM orders",
    ),
    "clock": (
        "SELECT id, now(), clock_timestamp() FROM orders",
        "SELECT id, current_timestamp AS now, clock_timestamp() FROM orders",
    ),
    "sample": ("SELECT id FROM orders WHERE random() < 0.5", "SELECT id FROM orders WHERE random() >= 0.5"),
    "sequence": (
        "INSERT INTO orders (total, placed_at) VALUES (1, now()) RETURNING id, token",
        "INSERT INTO orders (placed_at, total) SELECT now(), 1 RETURNING id, token",
    ),
    "styles": (
        "SELECT id FROM orders WHERE total > $2 AND id = $1",
        "SELECT id FROM orders WHERE id = :id AND total > :least",
    ),
    "partial index": ("SELECT DISTINCT email FROM customers WHERE active", "SELECT email FROM customers WHERE active"),
    "exclusion": (
        "SELECT a.id FROM bookings a JOIN bookings b ON a.room = b.room AND a.during && b.during",
        "SELECT id FROM bookings WHERE NOT isempty(during)",
    ),
}
JOINED = "FROM customers c JOIN orders o ON o.customer_id = c.id"
LABELLED = {
    "fan-out": (f"SELECT DISTINCT c.id {JOINED}", f"SELECT c.id {JOINED}", ("grain", "fan-out")),
    "a column that a subquery joins by": (
        "SELECT (SELECT count(*) FROM orders i WHERE i.total = o.total) AS n FROM orders o ORDER BY total",
        "SELECT (SELECT count(DISTINCT total) FROM orders WHERE total = o.total) AS n FROM orders o ORDER BY total, id",
        ("grain", "equal values"),
    ),
    "a filter on the parent": (
        "SELECT sum(total) AS t FROM orders WHERE customer_id = 1",
        "SELECT max(total) AS t FROM orders WHERE customer_id = 1",
        ("values", "particular values"),
    ),
    "a group that is also sorted by": (
        "SELECT status, sum(total) AS t FROM orders GROUP BY status ORDER BY status",
        "SELECT status, max(total) AS t FROM orders GROUP BY status ORDER BY status, 2",
        ("values", "equal values"),
    ),
    "a NULL that both ask for": (
        "SELECT total FROM orders WHERE weight IS NULL",
        "SELECT total + 1 AS total FROM orders WHERE weight IS NULL",
        ("values", "particular values"),
    ),
    "a NULL that a CHECK demands": (
        'SELECT count(team_id) AS n FROM "Odd one"."Invoice"',
        'SELECT count(*) AS n FROM "Odd one"."Invoice"',
        ("null", "NULL"),
    ),
    "a NULL at the top of a tree": (
        "SELECT a.id FROM members a LEFT JOIN members b ON b.id = a.mentor_id",
        "SELECT a.id FROM members a JOIN members b ON b.id = a.mentor_id",
        ("null", "NULL"),
    ),
    "no partner": (f"SELECT c.id {JOINED}", f"SELECT c.id {JOINED.replace('JOIN', 'LEFT JOIN')}", ("null", "empty")),
    "with rows too": (
        "SELECT count(*) AS n FROM orders",
        "SELECT count(*) + 1 AS n FROM orders",
        ("values", "any data"),
    ),
}


def query(text):
    return QuerySource(SqlFile("query.sql", text))


@pytest.mark.parametrize(("before", "after", "kind"), DIFFERING.values(), ids=DIFFERING)
def test_a_difference_is_found_and_its_witness_loads(postgres, shop, before, after, kind):
    found = compare(postgres.database(shop), query(before), query(after))
    assert kind in found.kinds
    with postgres.connect(shop) as connection:
        for witness in found.witnesses:
            with connection.transaction(force_rollback=True):
                connection.execute(witness.sql)
                if not witness.parameters and "contract" not in witness.kinds:
                    assert outcome(connection, before) != outcome(connection, after)


@pytest.mark.parametrize(("before", "after", "label"), LABELLED.values(), ids=LABELLED)
def test_a_label_names_only_a_cause_that_was_shown(postgres, shop, before, after, label):
    (witness,) = compare(
        postgres.database(shop), query(before), query(after), CompareOptions(one_witness=True)
    ).witnesses
    assert (witness.kinds[0], witness.shape) == label
    assert bool(witness.cause) == (witness.shape not in ("particular values", "any data"))


def test_a_parameter_gets_dates_where_its_type_or_its_callers_say_so(postgres, shop):
    text = "SELECT id FROM orders WHERE placed_at::date >= %(first)s AND placed_at {} %(last)s"
    sent = "SELECT id FROM orders WHERE placed_at::date >= '2026-03-06' AND placed_at <= '2026-03-09'::date"
    found = compare(
        postgres.database(shop), query(text.format("<")), QuerySource(SqlFile("b", text.format("<=")), sent=[sent])
    )
    values = [value for witness in found.witnesses for value in witness.parameters.values()]
    assert values and all(re.fullmatch(r"'[\d-]{10}'", value) for value in values)
    assert found.gaps == ["No time of day was tried for last, as the callers were seen to send only dates."]


def test_rows_show_what_a_constraint_ties_together_and_name_what_is_left_out(postgres, shop):
    texts = (f'SELECT {column} AS n FROM "Odd one"."Invoice"' for column in ("net", "net + 1"))
    (witness,) = compare(postgres.database(shop), *map(query, texts), CompareOptions(one_witness=True)).witnesses
    grid = witness.tables[-1]
    assert {"net", "vat", "gross"} <= set(grid.columns)
    assert grid.left_out and len(grid.columns) + len(grid.left_out) == 23


@pytest.mark.parametrize(("before", "after"), SAME.values(), ids=SAME)
def test_no_false_alarm(postgres, shop, before, after):
    found = compare(postgres.database(shop), query(before), query(after))
    assert found.witnesses == []
    assert found.after_returned_rows > 10


@pytest.mark.parametrize(("seed", "name"), list(enumerate(DIFFERING))[::10])
def test_a_query_never_differs_from_itself(postgres, shop, seed, name):
    same = query(DIFFERING[name][1])
    assert not compare(postgres.database(shop), same, same, CompareOptions(seed=seed)).differs


def outcome(connection, text):
    try:
        with connection.transaction(force_rollback=True):
            cursor = connection.execute(text)
            rows = cursor.fetchall() if cursor.description else []
            tables = ("SELECT id, total, placed_at FROM orders ORDER BY id", "SELECT order_id FROM audit ORDER BY 1")
            return rows, [connection.execute(table).fetchall() for table in tables]
    except psycopg.Error as error:
        return type(error)
