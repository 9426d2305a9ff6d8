"""The sample repository's issue, and the model's part in answering it."""

import re
from collections.abc import Sequence
from typing import get_args

from app.demo.scripted_model import Json, ModelRequest, Say, Script, Step, all_kept, call
from harness.core.kinds import DifferenceKind

ISSUE_TITLE = "Customer revenue is too high for orders with several items"
ISSUE_BODY = """\
The revenue report counts an order's total once for each of its items: an order of 50.00 with two items shows as 100.00.

Each order must count exactly once. Customers without orders must stay in the report with 0. \
Keep the columns and the order of the rows, because the dashboard reads them by position.
"""

QUERY = "shop/queries/customer_revenue.sql"

_CASE = call(
    "report_case",
    title="One order with two items, and one with a single item",
    task_quote="Each order must count exactly once.",
    code_path=QUERY,
    code_quote="LEFT JOIN order_items i ON i.order_id = o.id",
    rows="INSERT INTO customers VALUES (1, 'Acme'), (2, 'Bolt');\n"
    "INSERT INTO orders VALUES (1, 1, 50), (2, 1, 20);\n"
    "INSERT INTO order_items VALUES (1, 1, 1), (2, 1, 2), (3, 2, 1);",
    script="import psycopg\nfrom shop.reports import customer_revenue\n\n"
    "for row in customer_revenue(psycopg.connect()):\n    print(*row)\n",
    expected="Acme 70.00 4\nBolt 0 0",
)
_LEDGER = call(
    "record_constraints",
    change="fix",
    constraints=[
        {"text": "An order's total is counted once", "quote": "Each order must count exactly once."},
        {"text": "Customers without orders are listed", "quote": "Customers without orders must stay in the report"},
        {"text": "Columns and row order are unchanged", "quote": "Keep the columns and the order of the rows"},
    ],
)
_OPINIONS = [
    {"number": 1, "kept": True, "reason": "Items are summed for each order before the join."},
    {"number": 2, "kept": True, "reason": "Both joins are still outer joins, and COALESCE stays."},
    {"number": 3, "kept": True, "reason": "The select list's names and the ORDER BY are the same."},
]

WRONG_EDIT = call("edit_file", path=QUERY, old="SUM(o.total)", new="SUM(DISTINCT o.total)")
RIGHT_EDITS = [
    call(
        "edit_file",
        path=QUERY,
        old="LEFT JOIN order_items i ON i.order_id = o.id",
        new="LEFT JOIN (\n    SELECT order_id, SUM(quantity) AS quantity FROM order_items GROUP BY order_id\n"
        ") i ON i.order_id = o.id",
    ),
    # A sum of sums is numeric, and callers get an integer today.
    call("edit_file", path=QUERY, old="SUM(i.quantity), 0)", new="SUM(i.quantity), 0)::bigint"),
    call(
        "edit_file",
        path="tests/test_reports.py",
        old="    def test_customers_without_orders_are_listed(self):",
        new="""\
    def test_each_order_counts_once(self):
        self.database.execute("INSERT INTO orders VALUES (1, 1, 50), (2, 1, 50)")
        self.database.execute("INSERT INTO order_items VALUES (1, 1, 1), (2, 1, 2), (3, 2, 1)")
        self.assertEqual(customer_revenue(self.database)[0], ("Acme", 100, 4))

    def test_customers_without_orders_are_listed(self):""",
    ),
]
_WRONG_DRAFT = [
    call("read_file", path=QUERY),
    WRONG_EDIT,
    call("run_command", command="python -m unittest discover -s tests"),
    call("submit", summary="Sum distinct order totals, so that the join to items no longer repeats them."),
]
_REFUSAL = call(
    "report_review",
    constraints=[],
    changes=[{"number": 1, "intended": False, "reason": "Two orders with the same total must both count."}],
)
_SCOUTING = [call("search", pattern="revenue"), call("read_file", path=QUERY), _CASE]


_SUMMARY = (
    "The join to order_items repeated each order once for every item. Items are now summed for each order before the "
    "join, so an order gives one row. A new test covers two equal orders."
)


def demo_script() -> Script:
    """The first patch passes the tests and the case, and is wrong. The rows show it, and the second is right."""
    correction = [
        call("edit_file", path=QUERY, old="SUM(DISTINCT o.total)", new="SUM(o.total)"),
        *RIGHT_EDITS,
        call("submit", summary=_SUMMARY),
    ]
    approval = uphold_all(_OPINIONS, "Each order must count exactly once.", "The order is no longer counted twice.")
    return Script(scout=_SCOUTING, ledger=[_LEDGER], writer=[*_WRONG_DRAFT, *correction], review=[_REFUSAL, approval])


def stubborn_script() -> Script:
    """The same wrong patch is submitted twice."""
    return Script(scout=_SCOUTING, ledger=[_LEDGER], writer=[*_WRONG_DRAFT, _WRONG_DRAFT[-1]], review=[_REFUSAL])


def declare_intended(summary: str, quote: str, reason: str) -> Step:
    """A submission that declares as intended each changed result for which the last one was held back."""

    def answer(request: ModelRequest) -> Say:
        hold = next((text for text in reversed(request.results) if text.startswith("Held")), "")
        numbers = re.findall(rf"^(\d+)\. \[(?:{'|'.join(get_args(DifferenceKind))})\]", hold, re.MULTILINE)
        return call(
            "submit", summary=summary, intended=[{"finding": int(n), "quote": quote, "reason": reason} for n in numbers]
        )

    return answer


def uphold_all(opinions: Sequence[Json] = (), quote: str = "", reason: str = "The task asks for it.") -> Step:
    """A review that accepts every changed result and dispute. Without `quote`, it quotes the task's first line."""

    def answer(request: ModelRequest) -> Say:
        words = quote or request.text.partition("<task>\n")[2].partition("\n")[0]
        changes, disputes = (
            re.findall(rf"^{heading} (\d+)\.", request.text, re.MULTILINE) for heading in ("Changed result", "Dispute")
        )
        return call(
            "report_review",
            constraints=opinions or all_kept(request),
            changes=[{"number": int(n), "intended": True, "quote": words, "reason": reason} for n in changes],
            disputes=[{"number": int(n), "upheld": True} for n in disputes],
        )

    return answer
