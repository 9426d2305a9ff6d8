"""How a change is cut into pieces, before anything runs."""

import pytest

from harness.checks import pieces
from harness.checks.pieces import cut
from tests.checks.conftest import patched

SHOP = '''\
from db import connect

MOST = 10


class Order(models.Model):
    total = models.IntegerField()

    def save(self):
        return 1


@atomic
def newest(db, size=5):
    """The newest orders."""
    if size < 0:
        raise ValueError(size)
    return db.execute("SELECT id FROM orders ORDER BY id LIMIT %s", [min(size, MOST)])


def unused():
    return 2
'''
QUERIES = "-- name: one :many\nSELECT a FROM t;\n-- name: two :one\nSELECT b FROM t;\n"
FILES = {
    "shop.py": SHOP,
    "views.py": "from shop import Order, newest\n",
    "queries.sql": QUERIES,
    "migrations/1.sql": "-- +goose Up\nCREATE TABLE t (a int); -- one\n",
    "app.js": "// Lists.\nconst q = `SELECT 1\n\n`;\n",
    "settings.yml": "# Days.\nkeep: 30\n",
    "pyproject.toml": '[project]\nname = "a"\n',
}


@pytest.fixture
def cut_edit(checkout_of):
    def run(path, old, new):
        assert old in FILES.get(path, "")
        return cut(patched(checkout_of(FILES).base, {path: FILES.get(path, "").replace(old, new, 1)}))

    return run


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("README.md", "", "Words"),
        ("docs/notes.txt", "", "Words"),
        ("tests/test_shop.py", "", "assert True"),
        ("shop/tests.py", "", "from django.test import TestCase"),
        ("app.test.js", "", "it()"),
        ("tests/fixtures/rows.json", "", "[]"),
        (".gitignore", "", "*.log"),
        (".github/workflows/ci.yml", "", "on: push"),
        ("pyproject.toml", '"a"\n', '"a"\n[tool.ruff]\nline-length = 99\n'),
        ("shop.py", "The newest orders.", "Orders."),
        ("shop.py", "IntegerField()\n", "IntegerField()\n    rank: int\n"),
        ("shop.py", "MOST = 10", "# At most.\nMOST = (\n    10\n)"),
        ("shop.py", "\n", "\r\n"),
        ("shop.py", "from db", "\ufefffrom db"),
        ("shop.py", "FROM orders", "  FROM /* all */ orders"),
        ("shop.py", "\n\ndef unused():\n    return 2\n", ""),
        ("queries.sql", "SELECT a", "-- All of them.\nSELECT\r\n  a"),
        ("migrations/1.sql", "-- one", "-- two"),
        ("app.js", "// Lists.", "/* Lists\n all. */"),
        ("settings.yml", "# Days.", "# In days."),
    ],
)
def test_docs_comments_and_tests_are_unrelated(cut_edit, path, old, new):
    (piece,) = cut_edit(path, old, new)
    assert piece.unrelated


@pytest.mark.parametrize(
    ("path", "old", "new", "name", "kind"),
    [
        ("shop.py", "size < 0", "size < 1", "newest", "function"),
        ("shop.py", "return 1", "return 2", "Order.save", "function"),
        ("shop.py", "\n    def save(self):\n        return 1\n", "", "Order.save", "function"),
        ("shop.py", "MOST = 10", "MOST = 11", "MOST", "value"),
        ("shop.py", "IntegerField()", "IntegerField(null=True)", "Order.total", "column"),
        ("shop.py", "from db", "from replica", "connect", "value"),
        ("queries.sql", "SELECT b", "SELECT a", "two", "query"),
        ("migrations/1.sql", "Up\n", "Up\n-- +goose NO TRANSACTION\n", "", "migration"),
        ("migrations/2_lab_tests.sql", "", "DROP TABLE t;", "", "migration"),
        ("product_specs.py", "", "def f():\n    return 1", "f", "function"),
        ("pyproject.toml", '"a"\n', '"a"\ndependencies = ["b"]\n', "", "dependencies"),
    ],
)
def test_a_piece_is_named_for_what_changed(cut_edit, path, old, new, name, kind):
    (piece,) = cut_edit(path, old, new)
    assert (piece.name, piece.kind, piece.unrelated) == (name, kind, "")


@pytest.mark.parametrize(
    ("path", "old", "new", "words"),
    [
        ("app.js", "SELECT 1\n\n", "SELECT 1\n", "No function of the repository reads it"),
        ("settings.yml", "30", "3", "written in YAML"),
        ("shop/fixtures/plans.json", "", "[]", "written in JSON"),
        (".github/workflows/deploy.yml", "", "run: psql ${{ secrets.URL }}", "written in YAML"),
        ("data.bin", "", "\0", "binary"),
        ("model.sql", "", "SELECT {{ var('a') }} FROM {{ ref('t') }}", "template tag `{{ var('a') }}`"),
        ("model.sql", "", "TABLE {{ source('a', 't') }} UNION TABLE {{ source('b', 't') }}", "two dbt sources"),
        ("shop.py", "@atomic\n", "@cached\n", "loses the decorator `atomic`"),
        ("shop.py", "size=5", "size=50", "default of `size`"),
        ("shop.py", "MOST = 10", "MOST = 10\nATOMIC_REQUESTS = True", "No function of the repository reads it"),
        ("shop.py", "MOST = 10", "MOST = 10\nconnect(echo=True)", "when the file is imported"),
        ("shop.py", "import connect\n", "import connect\nimport views\n", "for what importing it does"),
        ("shop.py", "        return 1", "        import views\n        return 1", "for what importing it does"),
        ("shop.py", "return 2", "return (", "cannot parse"),
    ],
)
def test_what_running_lines_cannot_show_has_a_reason_and_a_remedy(cut_edit, path, old, new, words):
    (piece,) = cut_edit(path, old, new)
    assert words in piece.blind_spot.reason and piece.blind_spot.remedy and not piece.unrelated


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_comment_hides_no_edit_whatever_ends_its_line(checkout_of, end):
    edits = {"queries.sql": QUERIES.replace("SELECT b", "SELECT a"), "migrations/2.sql": "-- Tidy.\nDROP TABLE t;"}
    change = patched(checkout_of(FILES).base, {path: text.replace("\n", end) for path, text in edits.items()})
    assert [piece.after for piece in cut(change)] == ["DROP TABLE t ;", "SELECT a FROM t"]


def test_a_value_counts_as_run_only_where_it_is_read(cut_edit):
    (piece,) = cut_edit("shop.py", "MOST = 10", "MOST = 11")
    assert [(code.function, list(code.lines)) for code in piece.must_run] == [("newest", [18])]


def test_a_constant_that_goes_with_its_last_use_is_unrelated(checkout_of):
    change = patched(checkout_of(FILES).base, {"shop.py": SHOP.replace("MOST = 10", "").replace(", MOST)", ", 10)")})
    assert {piece.name: bool(piece.unrelated) for piece in cut(change)} == {"newest": False, "MOST": True}


def test_what_is_removed_has_to_run_on_the_base(cut_edit):
    (piece,) = cut_edit("shop.py", "    if size < 0:\n        raise ValueError(size)\n", "")
    assert [code.lines.start for code in piece.must_run_on_base] == [16, 17]


@pytest.mark.parametrize(("old", "new", "only_sql"), [("BY id", "BY 1", True), ("[min(", "[max(", False)])
def test_an_edit_to_sql_alone_is_told_from_one_to_python(cut_edit, old, new, only_sql):
    assert [piece.only_sql for piece in cut_edit("shop.py", old, new)] == [only_sql]


def test_an_id_changes_with_the_code_and_with_nothing_else(checkout_of):
    def id_of(source, **others):
        change = patched(checkout_of(FILES).base, {"shop.py": source, **others})
        return next(piece.id for piece in cut(change) if piece.name == "newest")

    edited = SHOP.replace("size < 0", "size < 1")
    assert id_of(edited) == id_of("# Moved down.\n" + edited.replace("return 2", "return 3"), other="x")
    assert id_of(edited) != id_of(SHOP.replace("size < 0", "size < 2"))


@pytest.mark.parametrize(("rows", "limit"), [(pieces.MOST_STATEMENTS + 1, "2,000 statements"), (99_000, "characters")])
def test_a_file_past_the_limits_is_refused_unread(cut_edit, rows, limit):
    (piece,) = cut_edit("data.sql", "", "".join(f"INSERT INTO t VALUES ({n}, {n});\n" for n in range(rows)))
    assert (limit in piece.blind_spot.reason, piece.sql_after) == (True, ())


WITH_ATOMIC = "def pay(db):\n    with transaction.atomic():\n        paid = db.pay()\n"


@pytest.mark.parametrize(
    ("decorators", "after", "is_lost"),
    [
        ("@transaction.atomic", WITH_ATOMIC, False),
        ("@transaction.atomic()", WITH_ATOMIC + "    return paid\n", False),
        ("@route\n@transaction.atomic", "@route\n" + WITH_ATOMIC, False),
        ("@transaction.atomic\n@audited", "@audited\n" + WITH_ATOMIC, True),
        ("@login_required\n@transaction.atomic", WITH_ATOMIC, True),
        ("@transaction.atomic(using='other')", WITH_ATOMIC, True),
        ("@transaction.atomic", WITH_ATOMIC + "    db.note()\n", True),
        ("@transaction.atomic", WITH_ATOMIC + "    return db.note()\n", True),
        ("@transaction.atomic", WITH_ATOMIC.replace("    with", "    db.lock()\n    with"), True),
        ("@transaction.atomic", WITH_ATOMIC + "        yield paid\n", True),
        ("@db.atomic()", WITH_ATOMIC.replace("transaction", "db"), True),
    ],
)
def test_only_a_with_block_around_the_whole_body_replaces_a_decorator(checkout_of, decorators, after, is_lost):
    base = checkout_of({"pay.py": f"{decorators}\ndef pay(db):\n    paid = db.pay()\n"}).base
    (piece,) = cut(patched(base, {"pay.py": after}))
    assert bool(piece.blind_spot and "loses the decorator" in piece.blind_spot.reason) == is_lost
    assert piece.must_run and bool(piece.blind_spot) == is_lost


@pytest.mark.parametrize(("refusal", "lines"), [("False", [2]), ("None", [2, 3, 4, 5])])
def test_lines_that_a_with_block_only_indents_need_not_run(checkout_of, refusal, lines):
    before = "@atomic\ndef pay(db):\n    if db.is_empty():\n        return False\n    db.pay()\n"
    after = f"def pay(db):\n  with atomic():\n     if db.is_empty():\n       return {refusal}\n     db.pay()\n"
    (piece,) = cut(patched(checkout_of({"pay.py": before}).base, {"pay.py": after}))
    assert ([code.lines.start for code in piece.must_run], piece.blind_spot) == (lines, None)


def test_a_models_indexes_name_the_columns_that_the_schema_must_change(checkout_of):
    meta = '    class Meta:\n        indexes = [Index(fields=["total"])]\n\n    def save'
    found = cut(patched(checkout_of({"shop.py": SHOP}).base, {"shop.py": SHOP.replace("    def save", meta)}))
    [indexes] = [piece for piece in found if not piece.unrelated]
    assert (indexes.name, indexes.kind, "total" in indexes.keys_on) == ("Order.Meta.indexes", "column", True)


DEPLOY = """\
env:
  DAYS: 30
  REGION: eu
jobs:
  ship:
    steps:
    - uses: actions/checkout@v4
    - name: Tidy
      if: github.ref == 'main'
      run: psql ${{ secrets.URL }} -c "SELECT prune($DAYS)"
    - run: ./notify --channel ops
"""
COMPOSE = "services:\n  db:\n    image: postgres:16\n    shm_size: 1g\n  proxy:\n    image: traefik:3.1\n"
IMAGE = "FROM python:3.12\nENV PAGE=20\nENV COLOUR=red\nRUN apt-get install \\\n  curl\n"
AROUND = {
    ".github/workflows/deploy.yml": DEPLOY,
    "compose.yml": COMPOSE,
    "Dockerfile": IMAGE,
    "prune.py": "import os\nSIZE = os.environ['PAGE']\n",
    "static/site.css": "a { color: red }",
    "locale/fr/django.po": 'msgstr "Oui"',
}


@pytest.mark.parametrize(
    ("path", "old", "new", "is_unrelated"),
    [
        ("static/site.css", "red", "blue", True),
        ("locale/fr/django.po", "Oui", "Si", True),
        ("Dockerfile", "3.12", "3.13", True),
        ("Dockerfile", "red", "blue", True),
        ("Dockerfile", "curl", "wget", True),
        ("Dockerfile", "curl", "libpq-dev postgresql-client", False),
        ("Dockerfile", "PAGE=20", "PAGE=50", False),
        ("Dockerfile", "ENV COLOUR=red", "ENV TZ=Asia/Tokyo", False),
        ("Dockerfile", "ENV COLOUR=red", "RUN python prune.py", False),
        ("compose.yml", "3.1", "3.2", True),
        ("compose.yml", "1g", "2g", False),
        (".github/workflows/deploy.yml", "@v4", "@v5", True),
        (".github/workflows/deploy.yml", "ops", "all", True),
        (".github/workflows/deploy.yml", "eu", "us", True),
        (".github/workflows/deploy.yml", "DAYS: 30", "DAYS: 3", False),
        (".github/workflows/deploy.yml", "      if: github.ref == 'main'\n", "", False),
    ],
)
def test_a_file_around_the_code_is_unrelated_unless_its_edit_leads_to_a_database(
    checkout_of, path, old, new, is_unrelated
):
    (piece,) = cut(patched(checkout_of(AROUND).base, {path: AROUND[path].replace(old, new)}))
    assert (bool(piece.unrelated), bool(piece.blind_spot) and not piece.unrelated) == (is_unrelated, not is_unrelated)


PAGE = """\
{% load i18n %}<h1>{% trans "Orders" %}</h1>
{% for order in orders %}
  <p class="a">{{ order.total }}</p>
{% endfor %}
"""


@pytest.mark.parametrize(
    ("path", "old", "new", "lines"),
    [
        ("templates/orders.html", 'class="a"', 'class="b"', None),
        ("templates/orders.html", '"Orders" %}', '"Sales" %}{# why #}<img src="{% static "a.png" %}">', None),
        ("templates/orders.html", "order.total", "order.customer.name", [1, 3]),
        ("templates/orders.html", "{% endfor %}", "{% empty %}\n{{ none }}{% endfor %}", [1, 5]),
        ("templates/orders.csv", 'class="a"', 'class="b"', [1]),
    ],
)
def test_a_template_is_a_function_whose_statements_are_its_tags(checkout_of, path, old, new, lines):
    base = checkout_of({path: PAGE, "views.py": "from django.shortcuts import render\n"}).base
    (piece,) = cut(patched(base, {path: PAGE.replace(old, new)}))
    assert (None if piece.unrelated else [code.lines.start for code in piece.must_run]) == lines


@pytest.mark.parametrize("path", ["templates/report.txt", "report.sql.j2"])
def test_a_template_that_builds_a_statement_has_no_markup(checkout_of, path):
    base = checkout_of({path: "SELECT a FROM {{ table }}", "views.py": "import jinja2\n"}).base
    (piece,) = cut(patched(base, {path: "SELECT b FROM {{ table }}"}))
    assert piece.blind_spot and not piece.unrelated


WORDY = """\
def pay(order: Order, note="") -> None:
    if order.state == "on its way":
        raise Refused("Too late")
    try:
        order.events.filter(text="was paid twice").order_by("id").delete()
        order.lock("for update nowait")
    except Busy as error:
        log.warning("Busy: %s", order)
        if note:
            raise error
    order.state = "has been paid"
    return reply("Thank you for your order", status="done")
"""


@pytest.mark.parametrize(
    ("old", "new", "is_inert"),
    [
        ("Too late", "Shipped", True),
        ("Thank you for your order", "Thanks, we have your order.", True),
        ('warning("Busy: %s", order)', 'exception(f"{order} is busy")', True),
        ("Order, note", "Order | None, note: str", True),
        ("raise error", "raise", True),
        ('"done")\n', '"done")\n    return None\n', True),
        ('%s", order)', '%s", order.customer)', False),
        ("on its way", "on the way", False),
        ("was paid twice", "was paid again", False),
        ("for update nowait", "for share nowait", False),
        ("has been paid", "has been settled", False),
        ('"done"', '"paid"', False),
        ("Refused(", "Failed(", False),
    ],
)
def test_wording_is_inert_unless_code_may_go_by_it(checkout_of, old, new, is_inert):
    base = checkout_of({"pay.py": WORDY, "report.py": 'PAID = "has been paid"'}).base
    (piece,) = cut(patched(base, {"pay.py": WORDY.replace(old, new)}))
    assert bool(piece.inert) == is_inert


def test_a_reworded_line_beside_another_edit_need_not_run(checkout_of):
    edited = WORDY.replace("Too late", "Shipped").replace('"done"', '"paid"')
    (piece,) = cut(patched(checkout_of({"pay.py": WORDY}).base, {"pay.py": edited}))
    assert (piece.inert, [code.lines.start for code in piece.must_run]) == ("", [2, 12])


@pytest.mark.parametrize(
    ("now", "is_inert"), [(' = ("a", "b")', True), (': ClassVar = ["a", "b"]', True), (' = ("b", "a")', False)]
)
def test_a_classs_options_may_be_a_list_or_a_tuple(checkout_of, now, is_inert):
    source = "class Orders(Admin):\n    ordering{}\n"
    base = checkout_of({"admin.py": source.format(' = ["a", "b"]')}).base
    assert [bool(piece.inert) for piece in cut(patched(base, {"admin.py": source.format(now)}))] == [is_inert]


SCRIPTS = {
    "shop/orders.py": "from scripts.shared import rate\n",
    "scripts/shared.py": "rate = 1\n",
    "scripts/load.sh": "psql -f rows.txt\n",
}


@pytest.mark.parametrize(
    ("path", "text", "is_unrelated"),
    [
        ("scripts/notes.py", "import json\nprint(json.dumps(1))\n", True),
        ("scripts/tag.sh", "git tag v1\n", True),
        ("scripts/tag.sh", "./load.sh\n", False),
        ("scripts/tag.sh", "python shop/orders.py\n", False),
        ("scripts/notes.py", "from shop import orders\norders.prune()\n", False),
        ("scripts/notes.mjs", "import { prune } from '../src/store.js';\nprune();\n", False),
        ("scripts/shared.py", "rate = 2\n", False),
    ],
)
def test_a_script_is_unrelated_if_nothing_links_it_to_a_database(checkout_of, path, text, is_unrelated):
    assert all(piece.unrelated for piece in cut(patched(checkout_of(SCRIPTS).base, {path: text}))) == is_unrelated


def test_a_handler_that_goes_has_to_have_run_on_the_base(checkout_of):
    source = "def save(row):\n    try:\n        row.save()\n    except Busy:\n        return None\n"
    (piece,) = cut(patched(checkout_of({"a.py": source}).base, {"a.py": "def save(row):\n    row.save()\n"}))
    assert [code.lines.start for code in piece.must_run_on_base] == [4]


def test_a_local_variable_of_the_same_name_reads_no_value(checkout_of):
    other = "def own():\n    lines = 1\n    return lines\n\n\ndef theirs(lines):\n    return limits.lines + lines\n"
    files = {"limits.py": "lines = 1\n", "other.py": other}
    (piece,) = cut(patched(checkout_of(files).base, {"limits.py": "lines = 2\n"}))
    assert [code.function for code in piece.must_run] == ["theirs"]


@pytest.mark.parametrize(
    ("path", "source"),
    [
        (
            "a.py",
            "class Spec(BaseModel):\n    slug: str = Field(max_length=100)\n\n\ndef f(spec):\n    return spec.slug\n",
        ),
        ("a.py", "class Spec(BaseModel):\n    slug: constr(max_length=100)\n\n\ndef f(spec):\n    return spec.slug\n"),
        ("a.ts", "const spec = z.string().max(100);\nexport function f(slug) { return spec.parse(slug); }\n"),
    ],
)
def test_running_the_readers_of_a_validator_does_not_vouch_for_it(checkout_of, path, source):
    (piece,) = cut(patched(checkout_of({path: source}).base, {path: source.replace("100", "200")}))
    assert piece.must_run and "which input is accepted" in piece.blind_spot.reason


@pytest.mark.parametrize(("user", "is_unrelated"), [("import json", True), ("from fastapi import FastAPI", False)])
def test_a_typed_dictionary_matters_only_where_a_library_reads_its_types(checkout_of, user, is_unrelated):
    shape = "class Row(TypedDict):\n    id: {}\n"
    base = checkout_of({"rows.py": shape.format("int"), "web.py": f"{user}\nfrom rows import Row\n"}).base
    (piece,) = cut(patched(base, {"rows.py": shape.format("str")}))
    assert bool(piece.unrelated) == is_unrelated


FEES = "from db import query\n\nRATE = 2\n\n\ndef fee():\n    return RATE * query('SELECT 1 FROM fees')\n"
BEFORE_THE_MOVE = {
    "src/shop/old.py": FEES,
    "src/shop/web.py": "from .old import fee\n\n\ndef page():\n    return fee()\n",
}
MOVED = {
    "src/shop/old.py": None,
    "src/shop/new.py": FEES,
    "src/shop/web.py": BEFORE_THE_MOVE["src/shop/web.py"].replace(".old", "shop.new"),
}


@pytest.mark.parametrize(
    ("edits", "to_examine"),
    [
        ({}, set()),
        (
            {
                "src/shop/old.py": "from shop.new import RATE, fee\n",
                "src/shop/web.py": BEFORE_THE_MOVE["src/shop/web.py"],
            },
            set(),
        ),
        ({"src/shop/new.py": FEES.replace("RATE = 2", "RATE = 3")}, {"RATE", "fee"}),
        ({"src/shop/new.py": FEES.replace("from db", "from replica")}, {"fee"}),
        ({"src/shop/new.py": FEES.replace("def fee", "@task\ndef fee")}, {"fee"}),
        ({"src/shop/web.py": BEFORE_THE_MOVE["src/shop/web.py"]}, {"fee"}),
        ({"src/shop/web.py": BEFORE_THE_MOVE["src/shop/web.py"].replace(".old", "other")}, {"fee"}),
    ],
)
def test_a_move_needs_no_examining_while_every_name_means_the_same(checkout_of, edits, to_examine):
    found = cut(patched(checkout_of(BEFORE_THE_MOVE).base, MOVED | edits))
    assert {piece.name for piece in found if not (piece.inert or piece.unrelated)} == to_examine


@pytest.mark.parametrize(("method", "is_inert"), [("unpaid", True), ("delete", False), ("get_queryset", False)])
def test_a_first_manager_matters_only_if_it_overrides_something(cut_edit, method, is_inert):
    queryset = f"class Orders(models.QuerySet):\n    def {method}(self):\n        return self\n\n\n"
    model = "class Order(models.Model):\n"
    found = cut_edit("shop.py", model, f"{queryset}{model}    objects = Orders.as_manager()\n")
    assert [bool(piece.inert) for piece in found if piece.name == "Order.objects"] == [is_inert]
