ON_ORDER = """
    SELECT l.sku, sum(l.quantity) AS quantity
    FROM order_lines l
    JOIN orders o ON o.id = l.order_id
    WHERE o.state = 'open'
    GROUP BY l.sku
"""


def receive(db, line_id, quantity):
    """Suppliers round up to whole boxes. We keep the extra, and it does not count towards any other line."""
    db.execute("INSERT INTO deliveries (line_id, quantity) VALUES (%s, %s)", [line_id, quantity])
    db.execute(
        "UPDATE products p SET on_shelf = on_shelf + %s FROM order_lines l WHERE l.id = %s AND l.sku = p.sku",
        [quantity, line_id],
    )


def commitments(db):
    """(sku, quantity) that we have yet to pay for. An order is paid when it is closed."""
    return db.execute(f"{ON_ORDER} ORDER BY l.sku").fetchall()


def reorder_list(db):
    """(sku, shortfall), the largest shortfall first."""
    return db.execute(
        f"""
        SELECT p.sku, p.minimum - p.on_shelf - coalesce(coming.quantity, 0) AS shortfall
        FROM products p
        LEFT JOIN ({ON_ORDER}) coming USING (sku)
        WHERE NOT p.discontinued AND p.on_shelf + coalesce(coming.quantity, 0) < p.minimum
        ORDER BY shortfall DESC, p.sku
        """
    ).fetchall()
