import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harness.index import Index, store
from harness.tools.index import IndexTool
from harness.workspace.cache import Cache
from harness.workspace.checkout import open_checkout
from tests.support import write_files

FILES = {
    "db/schema.sql": """\
        CREATE TABLE loans (id int);
        CREATE FUNCTION purge() RETURNS void LANGUAGE sql AS $$ DELETE FROM loans $$;
    """,
    "db/named.sql": "-- name: late_loans\nWITH late AS (SELECT extract(day FROM due) FROM loans) SELECT * FROM late;\n",
    "desk/lending.py": """\
        def renewOverdueLoan(db):
            db.execute("UPDATE loans SET due = now() FROM members")

        def save(queries):
            return queries.late_loans(), open("db/schema.sql")
    """,
    "desk/views.py": "from desk import lending\n\ndef page(db):\n    lending.renewOverdueLoan(db), lending.save(db)\n",
    "desk/other.py": "def save():\n    pass\n\ndef close():\n    save()\n",
    "tests/test_lending.py": "def test_renews_an_overdue_loan(db):\n    renewOverdueLoan(db)\n",
    "core/models.py": """\
        from django.db import models

        class Stamped(models.Model):
            class Meta:
                abstract = True
    """,
    "shop/models/books.py": """\
        class Book(Stamped):
            pass

        class Shelf(Stamped):
            class Meta:
                db_table = "shelves"
    """,
    "shop/stock.py": "def clear():\n    Book.objects.filter(shelf__in=Shelf.objects.all()).delete()\n",
    "venue/orm.py": """\
        seats = sa.Table("seats", metadata)

        class Show(Base):
            __tablename__ = "shows"

        def book(session):
            session.execute(select(Show.id)), session.execute(seats.insert())
    """,
    "broken.py": b"def (\xff",
}


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    with open_checkout(write_files(tmp_path_factory.mktemp("code"), FILES)) as checkout:
        yield checkout.base


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "cache")


def test_tables_are_found_in_sql_and_behind_models(tree, cache):
    index = Index(tree, cache)
    uses = {table: [f"{u.access} {u.place.symbol}" for u in index.uses_of(table)] for table in index.tables_in(FILES)}
    assert uses == {
        "loans": ["reads late_loans", "defines loans", "writes purge", "writes renewOverdueLoan"],
        "members": ["reads renewOverdueLoan"],
        "seats": ["defines seats", "writes book"],
        "shelves": ["defines Shelf", "reads clear"],
        "shop_book": ["defines Book", "writes clear"],
        "shows": ["defines Show", "reads book"],
    }
    assert index.tables_in(["shop/stock.py"]) == ["shelves", "shop_book"]


def test_tables_are_told_from_columns_and_keywords(tmp_path, cache):
    files = {
        "report.py": 'Q = f"SELECT extract(year FROM paid_at), format FROM fees f, settings s {more}"\n',
        "model.sql": "{{ config(a=1) }}\nselect 1 from {{ ref('fines') }}, {{ source('desk', 'cards') }}",
    }
    with open_checkout(write_files(tmp_path / "code", files)) as checkout:
        index = Index(checkout.base, cache)
        assert [index.tables_in([path]) for path in files] == [["fees", "settings"], ["cards", "fines"]]


def test_callers_of_a_function_a_named_query_and_a_file(tree, cache):
    def callers(*what):
        return [str(place) for place in Index(tree, cache).callers(*what)]

    assert callers("desk/lending.py", "renewOverdueLoan") == [
        "desk/views.py:4 (page)",
        "tests/test_lending.py:2 (test_renews_an_overdue_loan)",
    ]
    assert callers("desk/lending.py", "save") == ["desk/views.py:4 (page)"]
    assert callers("db/named.sql", "late_loans") == callers("db/schema.sql") == ["desk/lending.py:5 (save)"]


def test_the_tool_ranks_by_words_and_follows_edits(tree, cache):
    trees = [tree]
    find = IndexTool(lambda: trees[-1], cache).find_code
    assert find("Renewing overdue loans fails").startswith("desk/lending.py: renewOverdueLoan 1-2")
    assert find("refund") == find("") == "No match."
    trees.append(tree.with_content("desk/fees.py", b"def refund(db):\n    db.execute('DELETE FROM fees')\n"))
    assert find("fees") == "writes table fees: desk/fees.py:2 (refund)"


def test_the_cache_is_shared_by_blob_mended_and_pruned(tree, cache, tmp_path, monkeypatch):
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: Index(tree, cache).files, range(4))
    assert others == [first] * 3

    (file,) = tmp_path.glob("cache/index-*/blobs.sqlite")
    file.write_bytes(b"not a database" * 100)
    assert Index(tree, cache).files == first

    parsed, parse = [], store._facts_of
    monkeypatch.setattr(store, "_facts_of", lambda suffix, text: parsed.append(text) or parse(suffix, text))
    monkeypatch.setattr(store, "MOST_BLOBS", 3)
    assert len(Index(tree.with_content("new.py", b"x = 1\n"), cache).files) == len(first) + 1
    assert parsed == [b"x = 1\n"]
    with closing(sqlite3.connect(file)) as database:
        assert database.execute("SELECT count(*) FROM blobs").fetchone() == (3,)
