"""A large suite runs only the tests that a change can affect, and misses none of those."""

import time
from dataclasses import replace

import pytest

from harness.checks.context import CheckContext
from harness.checks.pieces import cut
from harness.checks.suite import both_sides, layout, runner
from harness.checks.suite.observe import Observed
from harness.checks.suite.observe import TestResult as Result
from harness.checks.suite.reach_map import Example, ReachMap
from harness.checks.suite.sample import sample_of
from harness.checks.suite.selection import Selection
from harness.checks.suite.sides import run_sides
from harness.checks.tests import judge_tests
from harness.core.ledger import Ledger
from harness.workspace.process import Completed
from tests.checks.conftest import patched
from tests.replay.stacks import PSYCOPG
from tests.support import by_name

SHOP = """\
import functools

RATE = 2


def price():
    return 10


def tax():
    return RATE


def at_import():
    return 1


def for_the_class():
    return 1


def beneath_a_cache():
    return 1


@functools.cache
def cached():
    return beneath_a_cache()


def guarded(function):
    return function


@guarded
def view():
    return 1


def exported():
    return 1


class Cart(dict):
    def total(self):
        return 1


START = at_import()
"""
TESTS = """\
import subprocess
import unittest

import helpers
import shop


class Prices(unittest.TestCase):
    def test_price(self):
        assert shop.price() == 10

    def test_tax(self):
        assert shop.tax() == helpers.two()

    def test_cached(self):
        assert shop.cached() == 1

    def test_another_program(self):
        subprocess.run(["true"])
"""
CLASS_TESTS = """\
import unittest

from shop import exported, for_the_class


class Shared(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.value = for_the_class()

    def test_first(self):
        assert self.value == 1

    def test_second(self):
        assert self.value == 1
"""
THIRD = "\n    def test_third(self):\n        assert self.value == 1\n"
FILES = {"shop.py": SHOP, "test_prices.py": TESTS, "test_shared.py": CLASS_TESTS, "page.json": "1", "README.md": "a"}
FILES |= {"helpers.py": "from test_numbers import two\n", "test_numbers.py": "def two():\n    return 2\n"}
FILES["run.py"] = "import unittest\n\nunittest.main(None)\n"
FILES["helpers.py"] += "import shop\n\n\ndef total():\n    return 0\n\n\nNOTHING = total()\n"
COMMANDS = {
    "unittest": 'test = "python run.py"\n',
    "pytest": 'test = "python -m pytest"\n[env]\nPYTEST_DISABLE_PLUGIN_AUTOLOAD = "1"\n',
}
ALL = {"price", "tax", "cached", "another_program", "first", "second"}


def names(tests):
    return {test.rpartition("test_")[2] for test in tests}


def edited(function):
    return {"shop.py": SHOP.replace(f"def {function}():\n    return", f"def {function}():\n    return 1 +")}


@pytest.fixture(autouse=True)
def every_suite_is_large(monkeypatch):
    monkeypatch.setattr(runner, "SMALL_SUITE", 0)


@pytest.mark.parametrize("command", ["unittest", "pytest"])
def test_every_test_that_a_change_can_affect_runs(checkout_of, suites_of, command):
    files = {**FILES, ".querywright.toml": COMMANDS[command]}
    known = suites_of(files)[0].baseline()

    def running(edits):
        change = patched(checkout_of(files).base, edits)
        return names(known.tests.keys() - Selection(change, cut(change)).unaffected(known))

    always = {"another_program"}
    assert running({"README.md": "b"}) == always
    assert running({"test_numbers.py": "def two():\n    return 3\n"}) == always | {"tax"}
    assert running(edited("price")) == always | {"price"}
    assert running({"shop.py": SHOP + "\n\ndef added():\n    return 1\n"}) == always
    assert running({"shop.py": SHOP.replace("RATE = 2", "RATE = 3")}) == always | {"tax"}
    with_a_rate = SHOP.replace("(dict):\n", "(dict):\n    SHARE = 1\n\n").replace(
        "total(self):\n        return 1", "total(self):\n        return self.SHARE"
    )
    assert running({"shop.py": with_a_rate}) == always
    assert running({"test_shared.py": CLASS_TESTS + "\nMORE = 1\n"}) == always | {"first", "second"}
    assert running({"test_shared.py": CLASS_TESTS + "        assert self\n"}) == always | {"second"}
    assert running({"test_shared.py": CLASS_TESTS + THIRD}) == always
    assert running({"shop.py": SHOP.replace("def exported():\n    return 1\n", "")}) == always | {"first", "second"}
    assert running({"shop.py": SHOP.replace("    def total(self):\n        return 1", "    pass")}) == always
    assert always | {"first", "second"} <= running(edited("for_the_class"))
    for edits in (
        edited("at_import"),
        edited("beneath_a_cache"),
        {"shop.py": SHOP.replace("RATE = 2", "RATE = 3\nTWICE = 2 * RATE")},
        {"shop.py": SHOP.replace("START = at_import()", "START = 2 * at_import()")},
        {"shop.py": SHOP.replace("@guarded\n", "@guarded\n@guarded\n")},
        {"shop.py": SHOP.replace("(dict):\n", "(dict):\n    def keys(self):\n        return []\n\n")},
        {"page.json": "2"},
        {"conftest.py": "x = 1"},
    ):
        assert running(edits) == ALL, edits


@pytest.mark.parametrize("command", ["unittest", "pytest"])
def test_a_new_test_runs_without_its_neighbours(checkout_of, suites_of, command):
    files = {**FILES, ".querywright.toml": COMMANDS[command]}
    [suite], change = suites_of(files), patched(checkout_of(files).base, {"test_shared.py": CLASS_TESTS + THIRD})
    after = run_sides(CheckContext("", Ledger(), change, [suite], time.monotonic() + 600), suite).after
    assert names(after.tests.keys() - after.carried) == {"third", "another_program"}


def test_a_later_commit_runs_only_what_changed_since_and_finds_its_moved_functions(checkout_of, suites_of):
    files = {**FILES, ".querywright.toml": COMMANDS["unittest"] + '[env]\nHISTORY = "1"\n'}
    assert not suites_of(files)[0].baseline().carried

    assert names(suites_of({**files, "README.md": "b"})[0].baseline().carried) == ALL

    longer = SHOP.replace("    return 10\n", "    a = 5\n    b = 5\n    c = a + b\n    d = c\n    return d\n")
    later = {**files, "shop.py": longer}
    [suite] = suites_of(later)
    assert names(suite.baseline().carried) == ALL - {"price", "another_program"}

    change = patched(checkout_of(later).base, {"shop.py": longer.replace("return RATE", "return RATE + 1")})
    sides = run_sides(CheckContext("", Ledger(), change, [suite], time.monotonic() + 600), suite)
    check = judge_tests(sides).check
    assert names(check.new_failures) == {"tax"}
    assert check.detail == "1 passed, 1 newly failing; 4 more passed on the base, and run nothing that changed"

    merged = {**later, "shop.py": change.patched.text("shop.py"), "README.md": "c"}
    assert names(suites_of(merged)[0].baseline().carried) == ALL


def test_a_mocha_file_of_any_name_is_told_from_a_helper_by_its_content(checkout_of):
    suite = "describe('users', () => { get('/v1/users'); });\n"
    files = {"test/users.js": suite, "test/forms.js": suite, "test/all.js": f"require('./users');\n{suite}"}
    base = checkout_of(files | {"test/hooks.js": f"before(reset);\n{suite}"}).base

    def selection(path):
        change = patched(base, {path: base.text(path) + suite})
        return Selection(change, cut(change))

    assert selection("test/users.js").is_possible and not selection("test/hooks.js").is_possible
    assert layout.tests_importing(base, "users") == ["test/all.js"]


def test_a_remembered_failure_does_not_excuse_the_patchs(checkout_of, suites_of):
    files = {**FILES, ".querywright.toml": COMMANDS["unittest"] + '[env]\nCHANCE = "1"\n'}
    [first] = suites_of(files)
    seen, test = first.baseline(), "test_prices.Prices.test_tax"
    unlucky = {**seen.tests, test: replace(seen.tests[test], outcome="failed")}
    first.remember(checkout_of(files).base, replace(seen, tests=unlucky))

    suite = runner.Suite(first.prepared, allow_stand_ins=False)
    suite.start_baseline(600)
    assert (suite.baseline().outcome(test), names(suite.baseline().carried)) == ("failed", ALL)
    context = CheckContext(
        "", Ledger(), patched(checkout_of(files).base, edited("tax")), [suite], time.monotonic() + 600
    )
    assert judge_tests(run_sides(context, suite)).check.new_failures == [test]


def test_a_newer_python_is_watched_in_its_own_way_to_the_same_effect(conda_forge, checkout_of, suites_of):
    """From 3.12 on the hooks use `sys.monitoring`."""
    seen = []
    for version in ("", "3.13"):
        own_python = f'python = "{version}"\nsetup = "true"\n' if version else ""
        files = {**FILES, ".querywright.toml": COMMANDS["unittest"] + own_python}
        files["test_version.py"] = f"import sys\n\nassert sys.version.startswith({version!r})\n"
        [suite], change = suites_of(files), patched(checkout_of(files).base, {"shop.py": SHOP.replace("10", "5 + 5")})
        after = run_sides(CheckContext("", Ledger(), change, [suite], time.monotonic() + 600), suite).after
        assert after.done.ok, after.done.output
        entries = {(note.test, note.entry, note.line) for note in after.entries}
        seen.append((after.map.by_test, after.reach.coverage.lines, entries))
    assert seen[0] == seen[1]
    assert ("test_prices.Prices.test_price", "shop:price", 7) in entries


def test_a_sample_of_many_tests_has_the_one_that_sends_something_else(verify_patch, monkeypatch):
    samples = []
    monkeypatch.setattr(both_sides, "sample_of", lambda *given: samples.append(sample_of(*given)) or samples[0])
    (path,) = (path for path in PSYCOPG if path.startswith("test"))
    many = "\n\n@pytest.mark.parametrize('n', range(50))\ndef test_many(db, n):\n    desk.stock(db, n)\n"
    files = PSYCOPG | {path: PSYCOPG[path] + many}
    erases = "def stock(db, branch):\n    db.execute('DELETE FROM loans' if branch == 37 else 'SELECT 1')\n"
    checked = verify_patch(files, {"desk.py": files["desk.py"].replace("def stock(db, branch):\n", erases)}, task="")
    checks = by_name(checked.checks)
    assert checks["tests"].detail.startswith("50 passed")
    assert "in test_desk.py::test_many[37] 4 → 5" in checks["statement counts"].detail
    assert checked.findings[0].message.startswith("`stock(db, branch=37)` now deletes")
    assert len(samples[0]) < 10


def test_a_queryset_or_a_manager_reaches_the_tests_that_use_its_table(checkout_of):
    models = "class Book(Model):\n    pass\n\n\nclass Loan(Model):\n    pass\n"
    files = {"models.py": models, "views.py": "class Books(View):\n    queryset = Book.objects.all()\n"}
    files |= {"test_a.py": "def test_a(): pass", "test_fields.py": "def test_fields(): Book"}
    tables = {"books": "shop_book", "loans": "shop_loan", "fields": "shop_loan"}
    tests = {
        name: Result("test_fields.py" if name == "fields" else "test_a.py", "passed") for name in [*tables, "none"]
    }
    examples = {name: Example("postgresql", f'SELECT 1 FROM "{table}"', {}) for name, table in tables.items()}
    reach = ReachMap({name: {} for name in tests}, {}, {name: [name] for name in tables}, examples)
    known = Observed(Completed(0, "", "", 0, None), tests, None, map=reach)

    def running(path, old, new):
        change = patched(checkout_of(files).base, {path: files[path].replace(old, new, 1)})
        return tests.keys() - Selection(change, cut(change)).unaffected(known)

    manager = "class OpenManager(Manager):\n    def all(self):\n        return 1\n\n\n"
    manager += "class Book(Model):\n    objects = OpenManager()\n"
    assert running("views.py", ".all()", ".filter(open=True)") == {"books", "fields", "none"}
    assert running("models.py", "class Book(Model):\n", manager) == {"books", "fields", "none"}
    assert running("views.py", "Book.objects", "Loan.objects") == tests.keys()
    assert running("models.py", "class Book(Model):\n", manager.replace("(Manager)", "(Plugin)")) == tests.keys()


@pytest.mark.parametrize(
    ("use", "users"),
    [
        ("def add(request):\n    return Signup(request)\n", ["add"]),
        ("class Invite(SignupForm):\n    pass\n\n\ndef add():\n    return Invite()\n", ["add"]),
        ("def add():\n    return Signup()\n\n\nclass Page(View):\n    form = Signup\n", []),
        ("@app.post('/')\ndef add(body: Signup):\n    return Signup\n", []),
        ("def add():\n    return Signup()\n\n\nFORMS = ['forms.SignupForm']\n", []),
    ],
)
def test_a_forms_field_is_mapped_only_where_nothing_but_functions_name_the_form(checkout_of, use, users):
    form = "class SignupForm(forms.Form):\n    name = forms.CharField(max_length=9)\n"
    base = checkout_of(
        {"forms.py": form, "views.py": f"from forms import SignupForm as Signup, SignupForm\n{use}"}
    ).base
    (piece,) = cut(patched(base, {"forms.py": form.replace("9", "8")}))
    assert [name for _, name in piece.users] == users
