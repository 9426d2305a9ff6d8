"""Whole changes, each with green tests, through the real processes and servers."""

import re

import pytest

from harness.core.comparison import Grid
from harness.evidence.deadline import OutOfTime
from harness.evidence.generator.pools import Pool
from harness.evidence.replay.differences import without_new_columns
from harness.evidence.replay.scenarios import edited_words, only_lists
from harness.evidence.replay.search import ReplaySearch
from harness.report.comparison import titled_grid
from harness.report.details import illustration
from harness.sql.parse import parse_any
from tests.replay.stacks import DJANGO, FASTAPI, FLASK, PSYCOPG, ROWS, SQLALCHEMY
from tests.support import by_name, states


def found(checked):
    assert by_name(checked.checks)["tests"].outcome == "passed"
    assert all(finding.details.type == "call" for finding in checked.findings), checked.gaps
    return [finding.kind for finding in checked.findings]


def assert_clean(checked, name):
    assert (found(checked), states(checked.account())) == ([], {name: "same"})
    assert by_name(checked.checks)["replay"].outcome == "passed"


def test_a_lost_condition_has_a_witness_that_loads(review, postgres):
    checked = review(PSYCOPG, "desk.py", 'WHERE branch = %s ORDER BY id", [branch]', 'ORDER BY id"')
    assert found(checked) == ["grain"]
    (finding,) = checked.findings
    assert (finding.path, finding.line) == ("desk.py", 5)
    assert finding.message.startswith("`titles(db, branch=1)`")
    assert "- []\n+ [" in illustration(finding)
    with postgres.scratch_database() as name, postgres.connect(name) as db:
        db.execute(PSYCOPG["schema.sql"] + finding.witness)
        assert db.execute("SELECT count(*), bool_and(branch <> 1) FROM books").fetchone() == (1, True)


def test_a_test_that_fails_on_the_base_is_replayed_where_the_others_show_nothing(verify_patch):
    (tests,) = (path for path in PSYCOPG if path.startswith("test"))
    added = "\n\ndef test_with_the_magic_number(db):\n    assert desk.titles(db, 4711)\n"
    query = 'branch = %s ORDER BY id", [branch]', 'branch = %s ORDER BY id", [branch % 4710]'
    edits = {"desk.py": PSYCOPG["desk.py"].replace(*query), tests: PSYCOPG[tests] + added}
    (finding,) = verify_patch(PSYCOPG, edits, task="").findings
    assert finding.message.startswith("`titles(db, branch=4711)` now returns")


def test_a_new_test_that_fails_early_on_the_base_blames_nothing_on_the_calls_that_follow(verify_patch):
    untested = "\n\ndef mark(db, book):\n    db.execute('UPDATE books SET fine = 1 WHERE id = %s', [book])\n"
    files = PSYCOPG | {"desk.py": PSYCOPG["desk.py"] + untested}
    edited = files["desk.py"].replace("id = %s', [book]", "id = %s', (book,)") + "\n\ndef one():\n    return 1\n"
    added = "\n\ndef test_marks(db):\n    assert desk.one()\n    desk.mark(db, 7)\n"
    checked = verify_patch(files, {"desk.py": edited, "test_desk.py": files["test_desk.py"] + added}, task="")
    assert (found(checked), states(checked.account())["mark"]) == ([], "same")


def test_a_function_without_a_test_borrows_its_arguments(review):
    checked = review(PSYCOPG, "desk.py", "copies > 0", "copies > 1")
    assert (found(checked), checked.findings[0].message[:21]) == (["grain"], "`stock(db, branch=1)`")


def test_a_branch_for_missing_rows_is_reached_without_luck(verify_patch, monkeypatch):
    monkeypatch.setattr("harness.evidence.replay.search.DATA_SETS", 1)
    code = PSYCOPG["desk.py"].replace("    return [title", "    if not rows:\n        return [1]\n    return [title")
    edits = {"desk.py": code.replace("return [1]", "return [2]")}
    assert found(verify_patch(PSYCOPG | {"desk.py": code}, edits, task="")) == ["values"]


@pytest.mark.parametrize(("condition", "state"), [("branch != 4711", "unexamined"), ("len(rows) > 1", "same")])
def test_a_dropped_condition_must_have_been_seen_to_decide(review, condition, state):
    guard = f"    if rows and {condition}:\n        rows = list(rows)\n    return [title"
    files = PSYCOPG | {"desk.py": PSYCOPG["desk.py"].replace("    return [title", guard)}
    checked = review(files, "desk.py", f" and {condition}", "")
    assert (found(checked), states(checked.account())) == ([], {"titles": state})


def test_a_race_that_now_raises_is_found_though_the_base_answered_wrongly_in_it(review):
    drop = """

def drop(db, book):
    if not db.execute("SELECT FROM books WHERE id = %s", [book]).fetchall():
        return "unknown"
    gone = db.execute("DELETE FROM books WHERE id = %s RETURNING id", [book]).fetchall()
    return "dropped" if gone[:1] is not None else ""
"""
    tests = PSYCOPG["test_desk.py"] + "\n\ndef test_drop(db):\n    desk.drop(db, 8)\n"
    files = PSYCOPG | {"desk.py": PSYCOPG["desk.py"] + drop, "test_desk.py": tests}
    checked = review(files, "desk.py", "gone[:1]", "gone[0]", data_sets=8)
    assert found(checked) == ["race"]
    assert "IndexError" in checked.findings[0].message


def test_a_new_word_that_some_row_holds_too_is_still_wording(review):
    page = 'return "<ul class=narrow> on the shelf " + " ".join(title for (title,) in rows)'
    files = PSYCOPG | {"desk.py": PSYCOPG["desk.py"].replace("return [title for (title,) in rows]", page)}
    assert_clean(review(files, "desk.py", "class=narrow>", "class=Harbour>"), "titles")


def test_a_value_on_which_the_base_crashes_too_is_no_new_error(review):
    zoned = """

def zones(db):
    rows = db.execute("SELECT title, copies FROM books").fetchall()
    [zoneinfo.ZoneInfo("UTC" if title in ("Dune", "Emma") else "No/Zone") for title, copies in rows if copies > 2]
"""
    tests = PSYCOPG["test_desk.py"] + "\n\ndef test_zones(db):\n    desk.zones(db)\n"
    files = PSYCOPG | {"desk.py": PSYCOPG["desk.py"] + zoned, "test_desk.py": tests}
    assert found(review(files, "desk.py", "copies > 2]", "copies >= 0]", data_sets=60)) == []


def test_an_order_that_only_the_bases_plan_gives_is_no_difference(review):
    old = """rows = db.execute("SELECT title FROM books WHERE branch = %s ORDER BY id", [branch]).fetchall()"""
    grouped = """db.execute("SELECT 1 FROM branches ORDER BY id")
    rows = db.execute("SELECT title FROM books GROUP BY title").fetchall()"""
    files = PSYCOPG | {"desk.py": PSYCOPG["desk.py"].replace(old, grouped)}
    assert found(review(files, "desk.py", "GROUP BY title", "GROUP BY title ORDER BY title", data_sets=12)) == []


def test_a_number_of_another_type_changes_the_contract(review):
    old = 'copies > 0", [branch]).fetchall()'
    checked = review(PSYCOPG, "desk.py", "id, copies FROM", "id, copies::numeric FROM", old, f"{old}[:]", data_sets=4)
    assert found(checked) == ["contract"]
    assert "3 (decimal)" in illustration(checked.findings[0])


def test_an_order_that_the_base_leaves_open_is_no_difference(review):
    old, new = 'copies > 0", [branch]).fetchall()', 'copies > 0", [branch]).fetchall()[::-1]'
    assert_clean(review(PSYCOPG, "desk.py", old, new), "stock")


def test_an_order_that_the_patch_leaves_open_is_one(review):
    assert found(review(PSYCOPG, "desk.py", "branch = %s ORDER BY id", "branch = %s")) == ["order"]


def test_chance_and_wording_are_not_blamed_on_the_patch(review):
    edits = ("Your loan is", "Thank you! The loan is", "    with db.transaction():\n        (copies,)")
    checked = review(
        PSYCOPG, "desk.py", *edits, "    secrets.token_hex()\n    with db.transaction():\n        (copies,)"
    )
    assert_clean(checked, "lend")


def test_a_random_value_does_not_hide_its_neighbour_in_the_same_column(review):
    insert = '    db.execute("INSERT INTO branches (name) VALUES (%s), (%s)", [secrets.token_hex(), "Hill"])\n'
    files = {**PSYCOPG, "desk.py": PSYCOPG["desk.py"].replace("def shelf(db):\n", f"def shelf(db):\n{insert}")}
    assert found(review(files, "desk.py", '"Hill"', '"Dale"', data_sets=4))[0] == "values"


def test_a_lost_transaction_shows_in_a_failed_write_and_a_race(review):
    checked = review(PSYCOPG, "desk.py", "with db.transaction():\n        (copies,)", "if book:\n        (copies,)")
    assert found(checked) == ["atomicity", "race"]
    assert "when write 2 fails" in checked.findings[0].message


@pytest.mark.parametrize(("guard", "state"), [("", "same"), ("if fine > 2:\n            ", "unexamined")])
@pytest.mark.slow
def test_a_lock_may_go_only_if_nothing_depends_on_the_read(review, guard, state):
    source = f"""def shelf(db):
    with db.transaction():
        (fine,) = db.execute("SELECT fine FROM books WHERE id = 7 FOR UPDATE").fetchone()
        {guard}db.execute("UPDATE books SET copies = copies + 1 WHERE id = 7")
"""
    files = {**PSYCOPG, "desk.py": PSYCOPG["desk.py"].replace("def shelf(db):\n", source)}
    checked = review(files, "desk.py", "id = 7 FOR UPDATE", "id = 7", data_sets=8)
    assert (found(checked), states(checked.account())) == ([], {"shelf": state})


def test_a_write_is_failed_on_rows_that_the_earlier_ones_change(review):
    source = """def shelf(db):
    with db.transaction():
        db.execute("UPDATE books SET fine = 4 WHERE id = 7")
        db.execute("INSERT INTO loans (book) SELECT id FROM books WHERE id = 7")
"""
    files = {**PSYCOPG, "desk.py": PSYCOPG["desk.py"].replace("def shelf(db):\n", source)}
    old = 'with db.transaction():\n        db.execute("UPDATE books SET fine'
    assert found(review(files, "desk.py", old, old.replace("with db.transaction()", "if db"))) == ["atomicity"]


def test_a_call_that_uses_another_database_than_its_test_is_not_vouched_for(review):
    source = """def shelf(db):
    import psycopg
    psycopg.connect(dbname="other").execute("SELECT n FROM t WHERE n > 1")
"""
    setup = """
    with psycopg.connect(autocommit=True) as admin:
        admin.execute("CREATE DATABASE other")
    psycopg.connect(dbname="other", autocommit=True).execute("CREATE TABLE t (n int)")
    db.execute("SELECT FROM books")
    assert "2 left\""""
    files = {**PSYCOPG, "desk.py": PSYCOPG["desk.py"].replace("def shelf(db):\n", source)}
    files["test_desk.py"] = files["test_desk.py"].replace('\n    assert "2 left"', setup)
    checked = review(files, "desk.py", "n > 1", "n > 2")
    assert "it also uses the database other" in " ".join(checked.gaps)
    assert states(checked.account()) == {"shelf": "differs"}


def test_a_value_that_is_written_back_in_another_spelling_is_the_same(review):
    source = """def shelf(db):
    db.execute("UPDATE books SET copies = 1, wait = '-1 hour', note = '{\\"a\\":1, \\"b\\":2}', rate = 1.5")
"""
    files = {**PSYCOPG, "desk.py": PSYCOPG["desk.py"].replace("def shelf(db):\n", source)}
    files["schema.sql"] += "ALTER TABLE books ADD wait interval, ADD note json, ADD rate numeric;"
    edits = ("'-1 hour'", "'-1 day 23 hours'", '":1, ', '": 1,', '1.5")', '1.50").rowcount')
    assert_clean(review(files, "desk.py", *edits, data_sets=8), "shelf")


def test_locks_that_are_taken_in_the_callers_order_deadlock(review):
    checked = review(PSYCOPG, "desk.py", "sorted(books)", "books", data_sets=4)
    assert found(checked) == ["race"]
    assert "deadlock detected" in illustration(checked.findings[0])


def test_the_clock_moves_through_the_day(review):
    checked = review(PSYCOPG, "desk.py", "now(zone)", "now(datetime.timezone.utc)", data_sets=80)
    assert found(checked) == ["grain"]


def test_a_setting_that_outlives_the_call_is_found(review):
    checked = review(PSYCOPG, "desk.py", "'1', true", "'1', false", data_sets=4)
    assert (found(checked), checked.findings[0].details.witness.after) == (["values"], ["app.branch = 1"])


@pytest.mark.parametrize(
    ("old", "new", "kinds"),
    [("branch = %s", "branch >= %s", ["values"]), ("<p>{title} is here</p>", "<li>Borrow {title}</li>", [])],
)
def test_a_flask_request_keeps_its_session(review, old, new, kinds):
    checked = review(FLASK, "web.py", old, new)
    assert found(checked) == kinds
    assert by_name(checked.checks)["replay"].detail.startswith("GET /books on both sides")


def test_a_fastapi_request_on_asyncpg_is_raced(review):
    checked = review(FASTAPI, "api.py", " FOR UPDATE", "", data_sets=8)
    assert (found(checked), checked.findings[0].message[:21]) == (["race"], "`POST /books/7/loans`")


@pytest.mark.parametrize(
    ("old", "new", "kinds"),
    [("session.commit()", "session.flush()", ["atomicity"]), (".with_for_update()", "", ["race"])],
)
def test_a_coroutine_leaves_the_tests_transaction(review, old, new, kinds):
    assert found(review(SQLALCHEMY, "store.py", old, new, data_sets=8)) == kinds


def test_a_django_request_is_tried_on_many_rows(review):
    assert found(review(DJANGO, "shop/views.py", '.select_related("branch")', "", data_sets=8)) == ["n_plus_one"]


def test_a_column_takes_only_the_choices_of_its_model(review):
    assert_clean(review(DJANGO, "shop/views.py", 'filter(state="in")', 'exclude(state="out")'), "books")


def test_a_file_that_no_test_imports_is_called_with_a_row_and_plain_values(review):
    source = "def shelved(branch, most: int):\n    return branch.book_set.filter(state='in').order_by('id')[:most]\n"
    checked = review({**DJANGO, "shop/reports.py": source}, "shop/reports.py", ".filter(state='in')", "")
    assert found(checked)[0] == "grain"
    assert checked.findings[0].message.startswith("`shelved(branch=<Branch ")


def test_saving_a_whole_row_undoes_another_writer(review):
    view = "def books(request):\n"
    saving = '    for book in Book.objects.all()[:1]:\n        book.title = "Dune!"\n'
    saving += '        book.save(update_fields=["title"])\n'
    files = {**DJANGO, "shop/views.py": DJANGO["shop/views.py"].replace(view, view + saving)}
    checked = review(files, "shop/views.py", 'update_fields=["title"]', "", data_sets=8)
    assert (found(checked), checked.findings[0].details.witness.aspect) == (["race"], "another writer")
    assert "state=out))\n+ (shop_book=(id=1, state=in))" in illustration(checked.findings[0])


def test_a_command_is_judged_by_the_mail_that_it_sends(review):
    checked = review(DJANGO, "shop/management/commands/remind.py", 'filter(state="out")', "all()")
    assert (found(checked), checked.findings[0].details.witness.aspect) == (["grain"], "mail")


def test_a_deadlock_with_another_function_of_the_project_is_found(review):
    writes = [("branches SET name = name || '!'", 1), ("books SET copies = copies + 1", 7)]
    steps = [f'        db.execute("UPDATE {table} WHERE id = {key}")\n' for table, key in writes]
    body = "    with db.transaction():\n" + "".join(steps)
    files = {
        **PSYCOPG,
        "desk.py": f"{PSYCOPG['desk.py']}\n\ndef rename(db):\n{body}\n\ndef close(db):\n    assert db\n{body}",
    }
    files["test_desk.py"] += (
        "\n\ndef test_rename(db):\n    desk.rename(db)\n\n\ndef test_close(db):\n    desk.close(db)\n"
    )
    old = f"def rename(db):\n{body}"
    checked = review(files, "desk.py", old, old.replace("".join(steps), "".join(steps[::-1])), data_sets=8)
    assert found(checked) == ["race"]
    assert "when `close(db)` runs at the same time" in checked.findings[0].message
    assert "deadlock" in illustration(checked.findings[0])


def test_a_deadline_within_the_search_leaves_the_function_unexamined(review, monkeypatch):
    def too_late(search):
        raise OutOfTime("The time is over.")

    monkeypatch.setattr(ReplaySearch, "_search", too_late)
    checked = review(PSYCOPG, "desk.py", "[title for (title,) in rows]", "[title[:40] for (title,) in rows]")
    assert (checked.findings, states(checked.account())) == ([], {"titles": "unexamined"})


@pytest.mark.slow
def test_a_request_through_httpx_is_replayed(review):
    test = f"""import asyncio, httpx, psycopg, api


async def lend():
    client = httpx.AsyncClient(transport=httpx.ASGITransport(api.app), base_url="http://test")
    async with api.lifespan(api.app):
        assert (await client.post("/books/7/loans")).json() == {{"left": 2}}


def test_lend():
    psycopg.connect(autocommit=True).execute("{ROWS}")
    asyncio.run(lend())
"""
    checked = review({**FASTAPI, "test_api.py": test}, "api.py", "if not copies", "if copies < 3", data_sets=30)
    assert checked.findings[0].message[:21] == "`POST /books/7/loans`"


def test_a_click_command_is_replayed(review):
    source = """import click, psycopg


@click.command()
@click.argument("branch")
def titles(branch):
    with psycopg.connect() as db:
        rows = db.execute("SELECT title FROM books WHERE branch = %s ORDER BY id", [branch]).fetchall()
    click.echo(rows[:9])
"""
    test = f"""import psycopg, desk
from click.testing import CliRunner


def test_titles():
    psycopg.connect(autocommit=True).execute("{ROWS}")
    assert "Dune" in CliRunner().invoke(desk.titles, ["1"]).output
"""
    files = {**PSYCOPG, "desk.py": source, "test_desk.py": test}
    assert found(review(files, "desk.py", "rows[:9]", "rows[:1]", data_sets=4))


def test_a_witness_favours_the_column_at_which_the_statements_differ():
    old, new = ([parse_any(f"SELECT id, note, logged FROM audits WHERE logged {sign} 1")] for sign in ("<=", "<"))
    assert edited_words(old, new) & {"id", "note", "logged"} == {"logged"}
    wide = Grid(name="a", columns=[*"abcd", "logged"], rows=[[*["x" * 25] * 4, "y" * 30]], edited=["logged"])
    assert "logged" in titled_grid("a", wide)[1]


def test_a_json_column_stays_a_list_if_the_test_only_has_lists():
    pool = Pool(['{"a": 1}', '["a"]'], edges=["null"])
    assert list(only_lists(pool, ['["read"]']).values) == ['["read"]', '["a"]', "[]"]
    assert only_lists(pool, ['["read"]', "{}"]) == only_lists(pool, []) == pool


def test_only_a_key_for_a_new_column_is_left_out_of_a_result():
    before, after = [{"id": "1", "title": None}], [{"id": "1", "title": None, "dueAt": None, "secret": None}]
    kept = without_new_columns(after, before, {"due_at", "title"})
    assert kept == [{"id": "1", "title": None, "secret": None}]


def test_a_borrowed_object_is_read_from_its_row_and_not_as_the_test_left_it(review):
    source = (
        DJANGO["shop/models.py"] + "\n\ndef copies(book):\n    return Book.objects.filter(title=book.title).count()\n"
    )
    set_up = DJANGO["shop/tests.py"].partition("    def test_books")[0]
    tests = set_up + '    def test_rename(self):\n        Book.objects.update(title="Emma")\n'
    files = {**DJANGO, "shop/models.py": source, "shop/tests.py": tests}
    checked = review(files, "shop/models.py", ".count()", ".count() * 2", data_sets=1)
    assert [(each.details.witness.before, each.details.witness.after) for each in checked.findings] == [("1", "2")]


def test_a_field_that_only_a_framework_reads_is_replayed_through_the_users_of_its_class(review):
    schema = "import pydantic\n\n\nclass Loan(pydantic.BaseModel):\n    left: int\n\n\napp = "
    source = FASTAPI["api.py"].replace("app = ", schema).replace('/loans")', '/loans", response_model=Loan)')
    files = {**FASTAPI, "api.py": source}
    assert found(review(files, "api.py", "left: int", "left: float", data_sets=4)) == ["contract"]


def test_a_coroutine_that_a_test_hands_to_asyncio_is_an_entry(review):
    source = """import asyncpg


async def titles(branch):
    db = await asyncpg.connect()
    rows = await db.fetch("SELECT title FROM books WHERE branch = $1 ORDER BY id", branch)
    await db.close()
    return [row["title"] for row in rows]
"""
    test = f'import asyncio, psycopg, api\ndef test_it():\n    psycopg.connect(autocommit=True).execute("{ROWS}")\n'
    files = {**FASTAPI, "api.py": source, "test_api.py": test + "    assert asyncio.run(api.titles(1))\n"}
    assert found(review(files, "api.py", "in rows]", "in rows[:2]]", data_sets=4)) == ["grain"]


def test_what_django_caches_in_a_table_is_no_data_and_two_lookups_are_no_query_for_each_row(review):
    cache = 'CACHES = {"default": {"BACKEND": "django.core.cache.backends.db.DatabaseCache", "LOCATION": "kept"}}\n'
    files = {**DJANGO, "settings.py": DJANGO["settings.py"] + cache}
    files["shop/views.py"] = re.sub(
        r"\[\[book.*", 'list(found.order_by("id").values_list("title"))})', files["shop/views.py"]
    )
    caching = '    __import__("django.core.cache").core.cache.cache.set_many({"a": 1, "b": 2})\n    return JsonResponse'
    checked = review(files, "shop/views.py", "    return JsonResponse", caching, data_sets=8)
    assert_clean(checked, "books")


def test_a_tests_own_timeouts_do_not_end_its_replay(review):
    source = """import asyncio, asyncpg


async def count(db):
    await asyncio.sleep(0.1)
    return await db.fetchval("SELECT count(*) FROM books")
"""
    test = """import asyncio, asyncpg, pytest, api


async def counted():
    db = await asyncpg.connect()
    async with asyncio.timeout(2):
        await api.count(db)


@pytest.mark.timeout(2)
def test_count():
    asyncio.run(counted())
"""
    config = FASTAPI[".querywright.toml"].replace("-m pytest", "-m pytest -p timeout")
    files = {**FASTAPI, ".querywright.toml": config, "api.py": source, "test_api.py": test}
    assert_clean(checked := review(files, "api.py", "return await", "return 0 + await", data_sets=20), "count")
    assert checked.gaps == []


def test_a_refusal_that_is_no_longer_caught_is_found(review):
    write = 'db.execute("INSERT INTO branches (name) VALUES (gen_random_uuid())")'
    caught = f"    try:\n        {write}\n    except psycopg.errors.UniqueViolation:\n        return []\n"
    source = "import psycopg\n" + PSYCOPG["desk.py"].replace("def shelf(db):\n", f"def shelf(db):\n{caught}")
    checked = review({**PSYCOPG, "desk.py": source}, "desk.py", caught, f"    {write}\n", data_sets=4)
    assert found(checked) == ["error"]
    assert "UniqueViolation when write 1 meets a duplicate key" in checked.findings[0].message


LISTS = """
class Shelf(ListView):
    queryset = Book.objects.exclude(state="out").order_by("id")

    def get(self, request):
        return JsonResponse({"titles": [book.title for book in self.get_queryset()]})


class Desk(Shelf):
    queryset = Book.objects.exclude(state="out").order_by("id")


urlpatterns += [path("shelf/", Shelf.as_view())]
"""


@pytest.mark.parametrize(
    ("edit", "state"), [('filter(Q(state__lt="out") | Q(state__gt="out"))', "same"), ("all()", "differs")]
)
def test_one_edit_to_the_querysets_of_several_views_is_examined_by_its_statement(verify_patch, edit, state):
    views = (
        f"from django.db.models import Q\nfrom django.views.generic import ListView\n{DJANGO['shop/views.py']}{LISTS}"
    )
    tests = DJANGO["shop/tests.py"] + "\n    def test_shelf(self):\n        self.client.get('/shelf/')\n"
    files = DJANGO | {"shop/views.py": views, "shop/tests.py": tests}
    checked = verify_patch(files, {"shop/views.py": views.replace('exclude(state="out")', edit)}, task="")
    assert states(checked.account()) == {"Shelf.queryset": state, "Desk.queryset": state}


def test_a_branch_that_hangs_on_one_cell_is_reached_without_luck(review):
    guard = "    (due,) = db.execute('SELECT due FROM books WHERE id = %s', [book]).fetchone()\n"
    guard += "    if due is None:\n        return 'kept'\n    with db.transaction():\n        (copies,)"
    files = PSYCOPG | {"desk.py": PSYCOPG["desk.py"].replace("    with db.transaction():\n        (copies,)", guard)}
    checked = review(files, "desk.py", "    if due is None:\n        return 'kept'\n", "", data_sets=1)
    assert found(checked) == ["values"]


NOTIFIED = PSYCOPG | {
    "sms.py": """\
def send(to, text, urgent=False): ...


def remind(db, book):
    title, copies = db.execute("SELECT title, copies FROM books WHERE id = %s", [book]).fetchone()
    send("desk", f"Please bring back {title} soon, of which we have {copies}")
""",
    "test_desk.py": PSYCOPG["test_desk.py"]
    + """

def test_remind(db):
    import sms, unittest.mock

    with unittest.mock.patch("sms.send") as send:
        sms.remind(db, 7)
    assert send.called
""",
}


def test_what_goes_to_a_mock_is_compared(review):
    checked = review(NOTIFIED, "sms.py", "{copies}", "{min(copies, 3)}")
    assert found(checked) == ["values"]
    assert "now hands other values to what its test mocks, with" in checked.findings[0].message


def test_passing_a_mock_the_same_values_in_another_way_is_no_difference(review):
    checked = review(NOTIFIED, "sms.py", 'send("desk", f"Please', 'send(to="desk", urgent=False, text=f"Kindly')
    assert_clean(checked, "remind")


def test_a_query_for_each_row_is_found_where_only_some_rows_need_it(review):
    views = DJANGO["shop/views.py"].replace("book.branch.code]", "book.title != 'Dune' and book.branch.code]")
    checked = review(DJANGO | {"shop/views.py": views}, "shop/views.py", '.select_related("branch")', "")
    assert found(checked) == ["n_plus_one"]


def test_a_delete_without_its_lock_fails_on_a_new_reference(review):
    lock = "        db.execute('SELECT FROM books WHERE id = %s FOR UPDATE', [book])\n"
    discard = "\n\ndef discard(db, book):\n    with db.transaction():\n"
    discard += f"        db.execute('SELECT title FROM books WHERE id = %s', [book])\n{lock}"
    discard += "        db.execute('DELETE FROM loans WHERE book = %s', [book])\n"
    discard += "        db.execute('DELETE FROM books WHERE id = %s', [book])\n"
    test = "\n\ndef test_discard(db):\n    desk.discard(db, 7)\n    assert titles(db, 1) == ['Emma']\n"
    files = PSYCOPG | {"desk.py": PSYCOPG["desk.py"] + discard, "test_desk.py": PSYCOPG["test_desk.py"] + test}
    files["schema.sql"] += "ALTER TABLE books ADD barcode text UNIQUE;\n"  # A key that names no row.
    (finding,) = review(files, "desk.py", lock, "").findings
    assert (finding.kind, finding.details.witness.aspect) == ("race", "a new reference")
    assert "ForeignKeyViolation" in illustration(finding)


def test_a_request_is_replayed_though_its_test_counts_on_the_keys_of_earlier_ones(review):
    opening = (
        "\nurlpatterns += [path('open/', lambda request: JsonResponse({'id': Book.objects.create(branch_id=1).id}))]\n"
    )
    first = "    def test_books(self):\n"
    earlier = "        Branch.objects.get_or_create(id=1)\n"
    earlier += "        for number in range(1, 15):\n"
    earlier += "            assert self.client.get('/open/').json()['id'] == self.book.id + number\n"
    files = DJANGO | {"shop/views.py": DJANGO["shop/views.py"] + opening}
    files["shop/tests.py"] = files["shop/tests.py"].replace(first, first + earlier)
    assert found(review(files, "shop/views.py", '.filter(state="in")', "")) == ["grain"]


def test_rows_are_multiplied_only_where_the_call_still_does_its_work(review):
    views = DJANGO["shop/views.py"].replace("    found =", "    Book.objects.get(title='Dune')\n    found =")
    views = views.replace('[[book.title, book.branch.code] for book in found.order_by("id")]', "counts()")
    views += "\n\ndef counts():\n    from shop.models import Branch\n\n"
    views += "    return sorted(len(each.book_set.all()) for each in Branch.objects.prefetch_related('book_set'))\n"
    checked = review(DJANGO | {"shop/views.py": views}, "shop/views.py", "prefetch_related('book_set')", "all()")
    assert found(checked) == ["n_plus_one"]


def test_a_query_for_each_row_of_a_short_page_is_found(review):
    views = DJANGO["shop/views.py"].replace('order_by("id")]', 'order_by("id")[:10]]')
    checked = review(DJANGO | {"shop/views.py": views}, "shop/views.py", '.select_related("branch")', "", data_sets=8)
    assert found(checked) == ["n_plus_one"]
