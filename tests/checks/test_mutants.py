"""What is made wrong, and where. Nothing is run here."""

import ast

import pytest

from harness.checks.mutation.mutants import spread, sql_mutants
from harness.checks.target import named_parts
from harness.languages.python.definitions import parse, statements
from harness.languages.registry import reader_of
from harness.languages.sql_texts import sql_texts


def of_sql(source, path="q.sql"):
    return [mutant for found in sql_texts(path, source) for mutant in sql_mutants(path, source, found)]


def of_python(source):
    return list(reader_of("a.py").mutants("a.py", source, [lines for _, lines in statements(parse(source))]))


@pytest.mark.parametrize(
    ("query", "wrong"),
    [
        ("a FROM t LEFT OUTER JOIN u USING (a)", ["a FROM t JOIN u USING (a)"]),
        ("a FROM t INNER JOIN u ON t.a = u.a CROSS JOIN v", ["a FROM t LEFT JOIN u ON t.a = u.a CROSS JOIN v"]),
        ("count(DISTINCT a) FROM t", ["count( a) FROM t"]),
        ("count(a), count(*) FROM t", ["count(*), count(*) FROM t"]),
        ("a IS DISTINCT FROM b FROM t", ["a <> b FROM t"]),
        ("coalesce(f(a, b), 0), coalesce(a, $1) FROM t", ["(f(a, b)), coalesce(a, $1) FROM t"]),
        ("sum(a) FROM t FINAL", ["max(a) FROM t FINAL", "sum(a) FROM t "]),
        ("a FROM t ORDER BY a DESC NULLS LAST, b", ["a FROM t ORDER BY a ASC NULLS LAST, b"]),
        ("a FROM t ORDER BY left(a, 1) LIMIT 1", ["a FROM t ORDER BY left(a, 1) DESC LIMIT 1"]),
        ("a FROM t WHERE a < %s", ["a FROM t WHERE (a < %s OR true)", "a FROM t WHERE a <= %s"]),
        (
            "a FROM t WHERE a BETWEEN 1 AND 2 AND f(x => b) GROUP BY a",
            [
                "a FROM t WHERE (a BETWEEN 1 AND 2 OR true) AND f(x => b) GROUP BY a",
                "a FROM t WHERE a BETWEEN 1 AND 2 AND (f(x => b) OR true) GROUP BY a",
            ],
        ),
        ("final FROM settings WHERE format", ["final FROM settings WHERE (format OR true)"]),
        ("a FROM t UNION ALL SELECT DISTINCT 1", ["a FROM t UNION SELECT DISTINCT 1", "a FROM t UNION ALL SELECT  1"]),
        ("'a < b JOIN' FROM t /* DISTINCT */ LIMIT 1", []),
    ],
)
def test_faults_in_a_query(query, wrong):
    assert [mutant.source for mutant in of_sql(f"SELECT {query}")] == [f"SELECT {each}" for each in wrong]


def test_a_fault_lands_in_its_own_statement_and_in_a_functions_body():
    same = "SELECT a\r\nFROM t FINAL;\r\n"
    function = "CREATE FUNCTION f() RETURNS int AS $x$\nSELECT min(a) FROM t $x$ LANGUAGE sql;"
    first, second, third = of_sql(same + same + function)
    assert (first.line, second.line, third.line) == (2, 4, 6)
    assert second.source.startswith("SELECT a\nFROM t FINAL;\nSELECT a\nFROM t ;")
    assert third.source.endswith("SELECT max(a) FROM t $x$ LANGUAGE sql;")


def test_sql_in_a_string_keeps_what_the_code_inserts():
    source = 'é = "ü"; query = (f"SELECT \'{{}}\' FROM {table!s} "\n  f"ORDER BY {key}")\n'
    (mutant,) = of_sql(source, "a.py")
    scope = {"table": "t", "key": "k"}
    exec(mutant.source, scope)
    assert scope["query"] == "SELECT '{}' FROM t ORDER BY k DESC"


@pytest.mark.parametrize(
    ("code", "wrong"),
    [
        ("x = a < b or not c", ["x = a < b and (not c)", "x = a <= b or not c", "x = a < b or c"]),
        ("x: Literal[1] = 'a' + b", []),
        ("if ready:\n    raise Error(1)", ["if not ready:\n    raise Error(1)"]),
        ("logger.info('%s', a + 1)", []),
        ("x = T.objects.filter(n__gt=a)", ["x = T.objects.filter()", "x = T.objects.filter(n__gte=a)"]),
        ("x = q.where(a).distinct()", ["x = q.where(a)", "x = q.distinct()"]),
        ("x = q.order_by('-at', 'id')", ["x = q.order_by('at', 'id')"]),
    ],
)
def test_faults_in_python(code, wrong):
    assert [ast.unparse(ast.parse(mutant.source)) for mutant in of_python(code)] == wrong


def test_the_choice_of_mutants_is_spread_and_does_not_depend_on_their_order():
    mutants = of_python("a = 1 + 2\nb = 3 < 4\nc = 5\n") + of_sql("SELECT a FROM t JOIN u USING (a)")
    chosen = spread(mutants, 4)
    assert [mutant.family for mutant in chosen] == ["join", "boundary", "arithmetic", "constant"]
    assert (chosen[-1].line, spread(reversed(mutants), 4)) == (3, chosen)


SHOP = {
    "shop/orders.py": "def total():\n    pass\n\nclass Cart:\n    def add_item(self):\n        pass\n",
    "shop/sql/reports.sql": "-- name: by_month :many\nSELECT 1 FROM t;\nCREATE VIEW open_orders AS SELECT 1;\n",
    "shop/tax.py": "def total():\n    pass\n",
    "tests/test_orders.py": "def total():\n    pass\n",
}


@pytest.mark.parametrize(
    ("task", "parts"),
    [
        ("Add tests for orders.py.", ["shop/orders.py"]),
        ("Cover `shop.orders`, in tests/test_orders.py", ["shop/orders.py"]),
        ("Test total() in shop/orders.py", ["total in shop/orders.py"]),
        ("Cart.add_item and tax.py have no tests", ["Cart.add_item in shop/orders.py", "shop/tax.py"]),
        ("Test by_month and open_orders", ["by_month in shop/sql/reports.sql", "open_orders in shop/sql/reports.sql"]),
        ("Everything in shop/sql/ needs tests", ["shop/sql/reports.sql"]),
        ("The total of the orders in the shop is untested", []),
    ],
)
def test_the_target_that_a_task_names(checkout_of, task, parts):
    assert list(map(str, named_parts(task, checkout_of(SHOP).base))) == parts
