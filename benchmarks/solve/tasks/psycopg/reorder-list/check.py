import ast
from pathlib import Path

from checking import BASE, changed_files
from stock.purchasing import receive, reorder_list


def test_only_what_is_still_owed_counts(db):
    db.execute("""
        INSERT INTO products VALUES ('hinge', 0, 50, false), ('bolt', 0, 50, false), ('nut', 0, 50, false),
            ('pin', 0, 20, false), ('tack', 0, 30, false), ('rivet', 0, 50, true);
        INSERT INTO orders (state) VALUES ('open'), ('open'), ('closed'), ('draft');
        INSERT INTO order_lines (order_id, sku, quantity) VALUES (1, 'hinge', 100), (1, 'bolt', 10), (1, 'bolt', 10),
            (2, 'bolt', 10), (3, 'nut', 100), (4, 'nut', 100), (2, 'pin', 25);
    """)
    for line, quantity in [(1, 40), (1, 40), (2, 24), (5, 10), (7, 5)]:
        receive(db, line, quantity)
    db.execute("UPDATE products SET on_shelf = 0")
    assert reorder_list(db) == [("nut", 50), ("bolt", 30), ("hinge", 30), ("tack", 30)]


def test_nothing_else_changed():
    def the_rest(root):
        statements = ast.parse((root / "stock/purchasing.py").read_text()).body
        return [ast.dump(each) for each in statements if getattr(each, "name", None) != "reorder_list"]

    assert changed_files() == {"stock/purchasing.py"}
    assert the_rest(Path()) == the_rest(BASE)
