"""The state in which the checks leave each piece of a person's change, and the ids of their findings."""

import inspect
import textwrap

import pytest

from harness.checks.database import evidence
from harness.dialects.postgresql.database import PostgresDatabase
from tests.support import CONFIG, STATS_REPO, by_name, states, unexamined

pytestmark = pytest.mark.usefixtures("without_replay")

SCHEMA = """\
CREATE TABLE wallets (id int PRIMARY KEY, coins int NOT NULL);
CREATE TABLE log (wallet int);
ALTER TABLE wallets ENABLE ROW LEVEL SECURITY;
"""
BANK = """\
FEE = 1


def balance(db, id):
    return db.execute("SELECT coins FROM wallets WHERE id = %s FOR SHARE", [id]).fetchone()[0]


def move(db, source, target):
    if source == target:
        raise ValueError(source)
    with db.transaction():
        db.execute("UPDATE wallets SET coins = coins - %s WHERE id = %s", [FEE, source])
        db.execute("UPDATE wallets SET coins = coins + 1 WHERE id = %s", [target])
    db.execute("SET application_name = 'bank'")


def note(db, id):
    db.execute("INSERT INTO log VALUES (%s)", [id])


def untested(db, id):
    return db.execute("SELECT coins FROM wallets WHERE coins > 1").fetchall()[id]
"""
TESTS = """\
import unittest, psycopg, bank

class Bank(unittest.TestCase):
    def test_all(self):
        with psycopg.connect(autocommit=True) as db:
            db.execute("INSERT INTO wallets VALUES (1, 5), (2, 5)")
            db.execute("INSERT INTO log VALUES (0)")
            bank.move(db, 1, 2)
            bank.note(db, 1)
            self.assertEqual(bank.balance(db, 2), 6)
"""
ADDS = {"test_bank.py": TESTS + "            bank.add(db, 1)\n"}
FILES = {
    ".querywright.toml": CONFIG + 'schema = ["migrations"]\n',
    "migrations/1.sql": SCHEMA,
    "bank.py": BANK,
    "test_bank.py": TESTS,
}
RACY = """

def add(db, id):
    coins = db.execute("SELECT coins FROM wallets WHERE id = %s", [id]).fetchone()[0]
    db.execute("UPDATE wallets SET coins = %s WHERE id = %s", [coins + 1, id])
"""


@pytest.fixture
def review(verify_patch):
    return lambda edits, files=FILES: verify_patch(files, edits, task="")


def test_each_piece_gets_its_own_state(review):
    edited = (
        BANK.replace("coins > 1", "1 < coins").replace("fetchone()[0]", "fetchone()[-1]").replace("FEE = 1", "FEE = 2")
    )
    edits = {
        "bank.py": edited + '\n\ndef add(db, id):\n    db.execute("SELECT count(*) FROM log")\n',
        **ADDS,
        "README.md": "Words",
        "report.go": "package main\n",
        "migrations/2.sql": "ALTER TABLE log ADD note text;\nALTER TABLE wallets DISABLE ROW LEVEL SECURITY;\n",
    }
    account = review(edits).account()
    assert states(account) == {
        "untested": "same",
        "balance": "same",
        "FEE": "differs",
        "add": "new",
        "README.md": "unrelated",
        "test_bank.py": "unrelated",
        "report.go": "unexamined",
        "migrations/2.sql": "differs",
        "column log.note": "new",
        "security of wallets": "differs",
    }
    assert all(entry.reason and bool(entry.remedy) == (entry.state == "unexamined") for entry in account)
    assert next(entry.line for entry in account if entry.name == "security of wallets") == 2


@pytest.mark.parametrize(
    ("old", "new", "name", "words"),
    [
        ("fetchall()[id]", "fetchall()[-id]", "untested", "No test ran bank.py:22"),
        ("    if source == target:\n        raise ValueError(source)\n", "", "move", "No test ran what it removes"),
        ("with db.transaction():", "if True:", "move", "loses its transaction or its commit"),
        (
            '        db.execute("UPDATE wallets SET coins = coins + 1',
            '    with db.transaction():\n        db.execute("UPDATE wallets SET coins = coins + 1',
            "move",
            "no longer shares a transaction",
        ),
        (" FOR SHARE", "", "balance", "loses `FOR SHARE`"),
        ("'bank'", "'other'", "move", "sends `SET application_name"),
    ],
)
def test_green_tests_do_not_vouch_for_what_nothing_looked_at(review, old, new, name, words):
    checked = review({"bank.py": BANK.replace(old, new)})
    assert (checked.findings, states(checked.account())) == ([], {name: "unexamined"})
    assert words in unexamined(checked.account())


def test_a_write_that_is_no_longer_made_is_found_though_the_test_makes_one_like_it(review):
    (finding,) = review(
        {"bank.py": BANK.replace('db.execute("INSERT INTO log VALUES (%s)", [id])', "return id")}
    ).findings
    assert (finding.level, "no longer makes this write to log" in finding.message) == ("change", True)


@pytest.mark.parametrize(("value", "kinds"), [("abs(id)", []), ("-id", ["values"])])
def test_another_value_is_a_difference_unless_it_differs_on_the_base_too(review, value, kinds):
    random = '    db.execute("INSERT INTO log VALUES (%s)", [__import__("random").randrange(10**9)])\n'
    source = BANK.replace("def note(db, id):\n", "def note(db, id):\n" + random)
    checked = review({"bank.py": source.replace('(%s)", [id]', f'(%s)", [{value}]')}, {**FILES, "bank.py": source})
    assert [finding.kind for finding in checked.findings] == kinds


def test_a_moment_that_the_code_draws_at_random_is_the_same_on_both_sides(review):
    moment = '__import__("datetime").datetime.fromtimestamp(__import__("random").randrange(10**9))'
    source = BANK + f'\n\ndef add(db, id):\n    db.execute("SELECT FROM log WHERE now() > %s", [{moment}])\n'
    checked = review({"bank.py": f"{source}    return id\n"}, {**FILES, **ADDS, "bank.py": source})
    assert states(checked.account()) == {"add": "same"}


@pytest.mark.parametrize(("assertion", "state"), [("", "unexamined"), ("assert bank.add(db, 1) == 1", "same")])
def test_a_read_may_go_where_a_test_shows_that_the_base_was_wrong(review, assertion, state):
    source = BANK + "\n\ndef add(db, id):\n    return {}\n"
    test = "\n    def test_add(self):\n        db = psycopg.connect()\n        bank.add(db, 1)\n        " + assertion
    files = {**FILES, "test_bank.py": TESTS + test, "bank.py": source.format('db.execute("SELECT wallet FROM log")')}
    account = review({"bank.py": source.format("id")}, files).account()
    assert states(account) == {"add": state}, unexamined(account)


def test_a_read_that_is_added_everywhere_is_not_taken_for_a_lost_one_rewritten(review):
    source = BANK + "\n\ndef add(db, id):\n    {}\n    if id:\n        return {}\n"
    lost = f'db.execute("SELECT {"max(wallet), " * 12}count(*)" + " FROM log")'
    added = 'db.execute("SELECT 1 FROM log WHERE wallet = 1 ORDER BY 1 LIMIT 1 FOR UPDATE")'
    tests = TESTS + "".join(f"\n    def test_{n}(self):\n        bank.add(psycopg.connect(), {n})\n" for n in (0, 1))
    files = {**FILES, "test_bank.py": tests, "bank.py": source.format("pass", lost)}
    checked = review({"bank.py": source.format(added, "id")}, files)
    assert states(checked.account()) == {"add": "same"}


def test_a_table_that_a_test_names_at_random_has_one_name_on_both_sides(review):
    source = BANK + "\n\ndef add(db, name):\n    return db.execute(f'SELECT count(*) FROM {name}').fetchall()\n"
    test = "            name = 't' + __import__('uuid').uuid4().hex\n"
    test += "            db.execute(f'CREATE TABLE {name} (n int)')\n            bank.add(db, name)\n"
    files = {**FILES, "test_bank.py": TESTS + test, "bank.py": source}
    assert states(review({"bank.py": source.replace("}').fetchall()", "}').fetchall()[:]")}, files).account()) == {
        "add": "same"
    }


def test_more_queries_in_a_test_that_calls_no_changed_code_are_not_the_patchs(review):
    test = "\n    def test_more(self):\n        db = psycopg.connect(autocommit=True)\n"
    test += "        for n in range(1 + 3 * hasattr(bank, 'one')):\n"
    test += "            assert db.execute(f'SELECT count(*) FROM log WHERE wallet = {n}')\n"
    checked = review({"bank.py": BANK + "\n\ndef one():\n    return 1\n", "test_bank.py": TESTS + test})
    assert checked.findings == []


def test_conditions_that_only_change_places_are_the_same(review):
    def source(first, second):
        return BANK.replace('id = %s FOR SHARE", [id]', f'{first} AND {second}", {{"id": id, "least": 0}}')

    conditions = ["id = %(id)s", "coins > %(least)s"]
    checked = review({"bank.py": source(*conditions[::-1])}, {**FILES, "bank.py": source(*conditions)})
    assert states(checked.account()) == {"balance": "same"}


def test_an_accepted_finding_does_not_pass_off_the_rest_of_its_piece(review):
    checked = review({"bank.py": BANK.replace("coins > 1", "coins > 2").replace("[id]\n", "[-id]\n")})
    assert states(checked.account()) == {"untested": "differs"}
    assert states(checked.account(is_lifted=lambda finding: True)) == {"untested": "unexamined"}


def test_code_is_unexamined_where_its_database_was_not_found(review):
    files = {**STATS_REPO, "orm.py": "def f():\n    import sqlalchemy\n"}
    checked = review({"stats.py": files["stats.py"].replace("max(values)", "max(*values)")}, files)
    assert "uses a database, but none was found" in unexamined(checked.account())


def test_a_down_migration_that_leads_back_is_examined(review):
    up, down = "ALTER TABLE log ADD note text;", "ALTER TABLE log DROP note;"
    checked = review({"migrations/2.up.sql": up, "migrations/2.down.sql": down})
    assert set(states(checked.account()).values()) == {"new"}
    assert by_name(checked.checks)["rollback"].outcome == "passed"


def test_an_edited_schema_file_is_accounted_for_by_its_catalog(review):
    files = {".querywright.toml": 'schema = ["schema.sql"]', "schema.sql": SCHEMA}
    edited = SCHEMA.replace("coins int NOT NULL", "coins int") + "CREATE INDEX ON log (wallet);"
    account = review({"schema.sql": edited}, files).account()
    assert states(account) == {
        "schema.sql": "differs",
        "NOT NULL on wallets.coins": "differs",
        "index log_wallet_idx": "new",
    }


def test_every_one_of_twelve_migrations_is_rehearsed(review):
    edits = {f"migrations/{n}.sql": f"CREATE TABLE n{n} (id int PRIMARY KEY);" for n in range(2, 13)}
    checked = review({**edits, "migrations/13.sql": "ALTER TABLE wallets DROP coins;"}, {**FILES, "test_bank.py": ""})
    assert {finding.path for finding in checked.findings if finding.kind == "data_loss"} == {"migrations/13.sql"}
    files = {name: state for name, state in states(checked.account()).items() if name.endswith(".sql")}
    assert files == {**dict.fromkeys(edits, "new"), "migrations/13.sql": "differs"}


def test_an_unchanged_method_of_the_same_name_is_not_blamed(review):
    classes = (
        f"\n\nclass Racy:{textwrap.indent(RACY, '    ')}\n\nclass Plain:\n    def add(db, id):\n        return {{}}\n"
    )
    files = {**FILES, "test_bank.py": TESTS + "            bank.Racy.add(db, 1); bank.Plain.add(db, 1)\n"}
    checked = review({"bank.py": BANK + classes.format("+id")}, {**files, "bank.py": BANK + classes.format("id")})
    assert (states(checked.account()), "races" in by_name(checked.checks)) == ({"Plain.add": "same"}, False)


@pytest.mark.slow
def test_a_finding_and_its_id_do_not_depend_on_what_stands_beside_it(review):
    queries = {f"sql/q{n}.sql": f"SELECT id FROM wallets WHERE coins > {n} ORDER BY id" for n in range(4)}
    tidied = {path: text.replace("WHERE", "WHERE true AND") for path, text in queries.items()}
    files, racy = {**FILES, **queries}, {"bank.py": BANK + RACY, **ADDS}
    (alone,), (beside,) = review(racy, files).findings, review({**racy, **tidied}, files).findings
    (other,) = review({"bank.py": BANK + RACY.replace("coins + 1", "coins + 2"), **ADDS}, files).findings
    assert (alone.kind, alone.level, alone.id) == ("race", "hazard", beside.id)
    assert alone.id and other.id != alone.id


@pytest.mark.parametrize(
    ("engine", "edits", "check"),
    [
        ("race", {"bank.py": BANK + RACY, **ADDS}, "races"),
        ("rehearse", {"migrations/2.sql": "ALTER TABLE log ADD note text;"}, "migration rehearsal"),
    ],
)
def test_a_search_that_the_deadline_cuts_short_is_unexamined(review, monkeypatch, engine, edits, check):
    search = getattr(PostgresDatabase, engine)

    def without_time(*given, **options):
        arguments = inspect.signature(search).bind(*given, **options).arguments
        return search(**{**arguments, "seconds": 0})

    monkeypatch.setattr(PostgresDatabase, engine, without_time)
    checked = review(edits)
    assert (checked.findings, by_name(checked.checks)[check].outcome) == ([], "skipped")
    assert "fell short" in unexamined(checked.account())


def test_past_the_deadline_a_query_is_unexamined(review, monkeypatch):
    monkeypatch.setattr(evidence, "_LEAST_SECONDS", 10_000)
    checked = review({"bank.py": BANK.replace("coins > 1", "1 < coins")})
    assert "The time limit was reached" in unexamined(checked.account())


def test_a_statement_that_the_server_refused_needs_no_comparison_with_the_one_that_mends_it(review):
    source = (
        BANK
        + '\n\ndef add(db, id):\n    return db.execute("SELECT " + {!r} + " FROM wallets WHERE id = 1 ORDER BY id")\n'
    )
    checked = review({"bank.py": source.format("coins")}, {**FILES, **ADDS, "bank.py": source.format("coin")})
    assert (states(checked.account()), checked.short_of_more_than(set())) == ({"add": "same"}, [])


@pytest.mark.parametrize(("calls", "state"), [((0, 1), "same"), ((1,), "unexamined")])
def test_a_variant_that_no_row_can_match_is_covered_by_the_same_edit_in_another(review, calls, state):
    rare = '" AND md5(coins::text) = md5(md5(id::text))" * id'
    source = BANK + f'\n\ndef add(db, id):\n    return db.execute("SELECT id FROM " + "wallets WHERE {{}}" + {rare})\n'
    tests = TESTS + "".join(f"\n    def test_{n}(self):\n        bank.add(psycopg.connect(), {n})\n" for n in calls)
    files = {**FILES, "test_bank.py": tests, "bank.py": source.format("coins > 1")}
    assert states(review({"bank.py": source.format("1 < coins")}, files).account()) == {"add": state}


def test_a_schema_that_the_first_test_builds_is_not_put_down_to_the_patch(review):
    building = "psycopg.connect(autocommit=True).execute('CREATE TABLE late (a int)')"
    lazily = f"    def setUp(self):\n        if not BUILT:\n            BUILT.append({building})\n"
    tests = TESTS.replace("class Bank(unittest.TestCase):\n", "BUILT = []\n\nclass Bank(unittest.TestCase):\n" + lazily)
    early = "\n    if hasattr(bank, 'add'):\n        def test_a(self):\n            bank.add()\n"
    edited = BANK.replace("fetchone()[0]", "fetchone()[-1]") + "\n\ndef add():\n    return 1\n"
    account = review({"bank.py": edited}, {**FILES, "test_bank.py": tests + early}).account()
    assert states(account) == {"balance": "same", "add": "new"}
