"""New code, with green tests, through the search for risks."""

import pytest

from tests.replay.stacks import DJANGO, PSYCOPG
from tests.support import by_name

pytestmark = pytest.mark.usefixtures("without_replay")

OLD_PAGES = """
def pages(db, skip):
    return db.execute("SELECT id FROM books ORDER BY title LIMIT 5 OFFSET %s", [skip]).fetchall()


def by_fine(db, skip):
    return db.execute("SELECT id FROM books ORDER BY fine LIMIT 5 OFFSET %s", [skip]).fetchall()
"""
NEW_REPORTS = """\
import old


def fines(db):
    return db.execute("SELECT sum(fine) FROM books b JOIN loans l ON l.book = b.id").fetchone()


def never_due(db):
    return db.execute("SELECT id FROM loans WHERE at NOT IN (SELECT due FROM books)").fetchall()


def never_lent(db):
    return db.execute("SELECT id FROM books WHERE id NOT IN (SELECT book FROM loans)").fetchall()


def second_page(db):
    return old.pages(db, 5)
"""
NEW_QUERYSETS = """\
from django.core.paginator import Paginator
from django.db.models import Count
from shop.models import Book, Branch


def page(number):
    return list(Paginator(Book.objects.select_related("branch").order_by("title", "id"), 2).page(number))


def loose_page(number):
    return list(Paginator(Book.objects.order_by("state"), 2).page(number))


def picks():
    idle = Branch.objects.exclude(book__state="out").exclude(id__in=Book.objects.values("branch"))
    return Book.objects.order_by("title").first(), Book.objects.order_by("title")[1], list(idle)


def sizes():
    return Branch.objects.annotate(size=Count("book")).order_by("code")


def inflated():
    return Branch.objects.annotate(held=Count("book")).filter(book__state="in")
"""
QUERYSET_TESTS = """
    def test_new(self):
        from shop import lists

        for title in "abc":
            Book.objects.create(branch=self.branch, title=title, state="in")
        lists.page(2), lists.loose_page(2), lists.picks(), list(lists.sizes()), list(lists.inflated())
        list(Book.objects.order_by("title")[1:3])
"""
METERS = {
    ".querywright.toml": PSYCOPG[".querywright.toml"] + 'engine = "clickhouse"\n',
    "schema.sql": "CREATE TABLE meters (id UInt32, place String, version UInt32) ENGINE = ReplacingMergeTree(version) "
    "ORDER BY id;\nCREATE TABLE readings (meter UInt32, watts UInt32) ENGINE = MergeTree ORDER BY meter;\n",
    "test_nothing.py": "def test_nothing():\n    pass\n",
}


def risks(checked):
    assert by_name(checked.checks)["tests"].outcome == "passed"
    assert not [gap for gap in checked.gaps if "not searched" in gap]
    found = [each for each in checked.findings if each.policy.level == "hazard"]
    assert all(each.witness and each.policy.refutable for each in found)
    return sorted((each.path, each.line, each.kind) for each in found)


def test_new_statements_are_searched_and_the_bases_are_not(verify_patch):
    tests = "\n\ndef test_new(db):\n    import new\n\n    new.fines(db), new.never_lent(db), new.second_page(db)\n"
    one_more = '    db.execute("SELECT at FROM loans ORDER BY book LIMIT 9 OFFSET %s", [skip])\n    return'
    edits = {
        "new.py": NEW_REPORTS,
        "old.py": one_more.join(
            OLD_PAGES.replace("books ORDER BY fine", "books b ORDER BY fine").rsplit("    return", 1)
        ),
        "test_desk.py": PSYCOPG["test_desk.py"] + tests,
    }
    assert risks(verify_patch({**PSYCOPG, "old.py": OLD_PAGES}, edits, task="")) == [
        ("new.py", 5, "fan_out"),
        ("new.py", 9, "not_in_null"),
        ("old.py", 7, "unstable_paging"),
    ]


def test_what_an_orm_sends_is_searched_and_its_usual_queries_are_clean(verify_patch):
    edits = {"shop/lists.py": NEW_QUERYSETS, "shop/tests.py": DJANGO["shop/tests.py"] + QUERYSET_TESTS}
    assert risks(verify_patch(DJANGO, edits, task="")) == [
        ("shop/lists.py", 10, "unstable_paging"),
        ("shop/lists.py", 23, "fan_out"),
    ]


def test_only_a_table_that_replaces_rows_needs_final(verify_patch):
    queries = ("SELECT place FROM meters", "SELECT place FROM meters FINAL", "SELECT watts FROM readings")
    code = "".join(f'def read_{n}(client):\n    return client.query("{sql}")\n' for n, sql in enumerate(queries))
    assert risks(verify_patch(METERS, {"grid.py": code}, task="")) == [("grid.py", 2, "unmerged_rows")]
