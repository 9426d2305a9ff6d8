"""Two small projects. A function's name ends in the kind of finding that it must get, or in `sound`."""

SHOP_SCHEMA = """\
CREATE TABLE customers (id int PRIMARY KEY, name text NOT NULL, referrer_id int REFERENCES customers);
CREATE TABLE products (id int PRIMARY KEY, sku text NOT NULL UNIQUE, weight int NOT NULL, price int NOT NULL);
CREATE TABLE orders (id int PRIMARY KEY, customer_id int NOT NULL REFERENCES customers, total int NOT NULL, day date);
CREATE TABLE lines (order_id int NOT NULL REFERENCES orders, sku text NOT NULL REFERENCES products (sku), quantity int);
CREATE TABLE invoices (order_id int PRIMARY KEY REFERENCES orders, number text);
CREATE TABLE tickets (id int PRIMARY KEY, customer_id int NOT NULL REFERENCES customers);
"""

SHOP_CODE = '''\
PAGE = 20
ORDERS = "SELECT id, day FROM orders"


def revenue_fan_out(db, day):
    return db.execute("SELECT sum(total) FROM orders o JOIN lines l ON l.order_id = o.id WHERE day = %s", [day])


def siblings_fan_out(db):
    return db.execute("""
        SELECT c.name, count(o.id) FILTER (WHERE o.total > 0)
        FROM customers c LEFT JOIN orders o ON o.customer_id = c.id LEFT JOIN tickets t ON t.customer_id = c.id
        GROUP BY c.id""")


def named_count_fan_out(db):
    return db.execute("""WITH big AS (SELECT * FROM lines WHERE quantity > 1)
        SELECT count(*) AS order_count FROM orders JOIN big ON big.order_id = orders.id""")


def one_to_one_sound(db):
    return db.execute("SELECT sum(o.total) FROM orders o JOIN invoices i ON i.order_id = o.id")


def joined_rows_sound(db):
    db.execute("SELECT o.id, count(*), count(o.id) FROM orders o JOIN lines l ON l.order_id = o.id GROUP BY 1")
    db.execute("SELECT sum(p.weight), sum(p.price * l.quantity) FROM lines l JOIN products p USING (sku)")
    db.execute("SELECT p.sku, sum(p.price) FROM products p JOIN lines l ON l.sku = p.sku GROUP BY 1")


def leaves_not_in_null(db):
    return db.execute("DELETE FROM customers WHERE id NOT IN (SELECT referrer_id FROM customers)")


def never_null_sound(db):
    return db.execute("SELECT id FROM customers WHERE id NOT IN (SELECT customer_id FROM orders)")


def by_day_unstable_paging(db, customer, page: int):
    conditions = ["total > 0"]
    if customer:
        conditions.append("customer_id = %(customer)s")
    query = f"{ORDERS} WHERE {' AND '.join(conditions)}"
    query += f" ORDER BY day DESC LIMIT {PAGE} OFFSET {page + PAGE}"
    return db.execute(query, {"customer": customer})


def cursor_unstable_paging(db, cursor):
    return db.execute(ORDERS + " WHERE day > %(cursor)s ORDER BY day LIMIT 10", {"cursor": cursor})


def by_key_sound(db, skip):
    return db.execute(ORDERS + " ORDER BY day, id LIMIT 20 OFFSET %s", [skip])


def search_sql_injection(db, name):
    return db.execute(f"SELECT id FROM customers WHERE name LIKE '%{name}%'")


def sorted_sql_injection(db, column):
    return db.execute("SELECT id FROM customers ORDER BY {}".format(column))


def checked_sound(db, column, number: int):
    if column not in ("id", "name"):
        raise ValueError(column)
    return db.execute(f"SELECT id FROM customers WHERE id > {number} ORDER BY {column}")
'''

SHOP = {".querywright.toml": 'schema = ["schema.sql"]\n', "schema.sql": SHOP_SCHEMA, "shop/reports.py": SHOP_CODE}

METRICS_SCHEMA = """\
CREATE TABLE runs (run_id UInt32, team_id UInt32, cost UInt32, version UInt32)
ENGINE = ReplacingMergeTree(version) ORDER BY run_id;
CREATE TABLE steps (step_id UInt32, run_id UInt32, at DateTime) ENGINE = MergeTree ORDER BY at;
CREATE TABLE teams (id UInt32, name String) ENGINE = MergeTree ORDER BY id;
"""

METRICS_QUERIES = """\
-- name: spend_unmerged_rows
SELECT sum(cost) FROM runs WHERE team_id = {team:UInt32};

-- name: stepped_fan_out
SELECT sum(r.cost) FROM runs AS r FINAL JOIN steps AS s ON s.run_id = r.run_id;

-- name: steps_unstable_paging
SELECT step_id FROM steps ORDER BY at LIMIT 100, 50;

-- name: deduplicated_sound
SELECT uniqExact(run_id) FROM runs WHERE cost > 0;
SELECT sum(cost) FROM (SELECT argMax(cost, version) AS cost FROM runs GROUP BY run_id);
SELECT * FROM (SELECT * FROM runs WHERE team_id = 1) ORDER BY version DESC LIMIT 1 BY run_id;

-- name: trusted_keys_sound
SELECT t.name, sum(r.cost) FROM runs AS r FINAL JOIN teams AS t ON t.id = r.team_id GROUP BY t.name;
SELECT sum(s.step_id) FROM teams t JOIN runs r FINAL ON r.team_id = t.id JOIN steps s ON s.run_id = r.run_id;
SELECT step_id FROM steps ORDER BY at, step_id LIMIT 50 OFFSET 100;
"""

METRICS = {
    ".querywright.toml": 'schema = ["schema.sql"]\n',
    "schema.sql": METRICS_SCHEMA,
    "queries.sql": METRICS_QUERIES,
}
