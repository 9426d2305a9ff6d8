from stock.purchasing import commitments, reorder_list


def test_open_orders_count_towards_the_minimum(db):
    db.execute("INSERT INTO products VALUES ('bolt', 5, 50), ('nut', 5, 50), ('washer', 60, 50)")
    db.execute("INSERT INTO orders (state) VALUES ('open'), ('draft')")
    db.execute("INSERT INTO order_lines (order_id, sku, quantity) VALUES (1, 'bolt', 30), (2, 'nut', 100)")
    assert reorder_list(db) == [("nut", 45), ("bolt", 15)]
    assert commitments(db) == [("bolt", 30)]
