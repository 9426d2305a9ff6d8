import itertools
import re

import pytest

from harness.dialects.postgresql.catalog import PostgresCatalog
from harness.dialects.postgresql.generator import PostgresGenerator
from harness.evidence.generator.patterns import matching_strings


@pytest.fixture
def connection(postgres, shop):
    with postgres.connect(shop) as connection:
        yield connection


def first(generator, count, seed=0):
    return list(itertools.islice(generator.data_sets(seed), count))


def test_every_data_set_loads_and_every_table_gets_rows(connection):
    names = PostgresCatalog(connection).table_names()
    generator = PostgresGenerator(connection, names)
    filled = set()
    for data in first(generator, 24, seed=3):
        with generator.rolled_back():
            connection.execute(generator.sql(data))
            connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
            filled |= {name for name in names if connection.execute(f"SELECT FROM {name}").rowcount}
    assert generator.unfilled() == {}
    assert filled == set(names)


def test_a_seed_gives_the_same_data_again(connection):
    def series(seed):
        generator = PostgresGenerator(connection, ["orders", "bookings"])
        return [generator.sql(data) for data in first(generator, 8, seed)]

    assert series(1) == series(1) != series(2)


def test_a_dump_loads_again_as_it_was(connection):
    generator = PostgresGenerator(connection, ["orders"])
    data = max(first(generator, 4), key=len)
    with generator.rolled_back():
        generator.load(data)
        dumped = generator.dump(100)
    with generator.rolled_back():
        generator.load(dumped)
        assert generator.sql(generator.dump(100)) == generator.sql(dumped)
    assert len(dumped) == len(data) > 0


@pytest.mark.parametrize("key", ["member int PRIMARY KEY", "id serial PRIMARY KEY, member int NOT NULL UNIQUE"])
def test_a_row_replaces_the_one_that_its_parent_s_trigger_made(connection, key):
    with connection.transaction(force_rollback=True):
        connection.execute(f"""
            CREATE TABLE logins (id int PRIMARY KEY);
            CREATE TABLE cards ({key} REFERENCES logins, motto text);
            CREATE FUNCTION welcome() RETURNS trigger LANGUAGE plpgsql AS
                $$ BEGIN INSERT INTO cards (member) VALUES (NEW.id); RETURN NEW; END $$;
            CREATE TRIGGER welcome AFTER INSERT ON logins FOR EACH ROW EXECUTE FUNCTION welcome()""")
        generator = PostgresGenerator(connection, ["cards"])
        data = max(first(generator, 6), key=len)
        generator.load(data)
        stored = [row.values for row in generator.dump(100).rows]
        assert generator.unfilled() == {}
        assert any(row.values.get("motto") for row in data.rows) and all(row.values in stored for row in data.rows)


def test_only_the_tables_that_matter_are_filled(connection):
    generator = PostgresGenerator(connection, hints=["SELECT * FROM paid_orders"])
    assert [table.name for table in generator.tables] == ["customers", "orders"]


@pytest.mark.parametrize(
    "sought",
    [
        "SELECT FROM orders WHERE customer_id IS NULL",
        "SELECT FROM orders GROUP BY total HAVING count(*) > 1",
        "SELECT FROM orders WHERE customer_id IS NOT NULL GROUP BY customer_id HAVING count(*) > 2",
        "SELECT FROM customers WHERE NOT EXISTS (SELECT FROM orders)",
        "SELECT FROM orders WHERE total = 49.99",
        "SELECT FROM orders WHERE total = 49.98",
        "SELECT FROM orders WHERE placed_at = date_trunc('day', placed_at)",
        "SELECT FROM customers WHERE tags = '{}'",
    ],
)
def test_the_data_is_hostile(connection, sought):
    generator = PostgresGenerator(connection, ["orders", "customers"], hints=["total < 49.99"])

    def shows(data):
        with generator.rolled_back():
            generator.load(data)
            return connection.execute(sought).rowcount > 0

    assert any(map(shows, itertools.islice(generator.data_sets(), 150)))


def test_shrinking_leaves_the_fewest_rows(connection):
    generator = PostgresGenerator(connection, ["orders"])

    def has_siblings(data):
        with generator.rolled_back():
            generator.load(data)
            return (
                connection.execute("SELECT FROM orders GROUP BY customer_id HAVING count(customer_id) > 1").rowcount > 0
            )

    large = next(data for data in generator.data_sets() if len(data) > 6 and has_siblings(data))
    assert [row.table.name for row in generator.shrink(large, has_siblings).rows] == ["customers", "orders", "orders"]


def test_a_table_that_takes_no_row_is_named(connection):
    with connection.transaction(force_rollback=True):
        connection.execute(
            "CREATE TABLE closed (a int NOT NULL, b int NOT NULL, CONSTRAINT never CHECK (a < b AND b < a))"
        )
        generator = PostgresGenerator(connection, ["closed"])
        assert not any(first(generator, 2))
        assert "never" in generator.unfilled()["closed"]


@pytest.mark.parametrize("pattern", [r"^\+[1-9]\d{7,14}$", r"^(ab|c)+-[^a-z\s]{2}$", r"^[a-z]+(-[a-z0-9]+)*$"])
def test_examples_match_their_pattern(pattern):
    examples = matching_strings(pattern, 10)
    assert len(examples) > 5
    assert all(re.search(pattern, example) for example in examples)
