"""A language that the registry knows is read by all who ask, and any other is said to be unexamined."""

import pytest

from harness.checks.pieces import cut
from harness.checks.target import named_parts
from harness.index import Index
from harness.languages.reader import SourceReader
from harness.languages.records import Definition, SqlLiteral
from harness.languages.registry import Language, language_of, languages
from harness.project.testing import belongs_to_tests
from harness.workspace.cache import Cache
from harness.workspace.change import Change
from harness.workspace.checkout import open_checkout

SOURCE = "list_orders: SELECT id FROM orders\n"


class OneLineReader(SourceReader):
    def definitions(self, source):
        return [Definition(source.partition(":")[0], 1, range(1, 2), range(1, 2), is_function=True)]

    def sql_literals(self, source):
        name, _, text = source.strip().partition(": ")
        return [SqlLiteral(name, text, end_line=1, marked=text, rewrite=None)]


@pytest.fixture
def tree(tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/shop.line").write_text(SOURCE)
    with open_checkout(tmp_path / "code") as checkout:
        yield checkout.base


@pytest.fixture
def another_language():
    language = Language("Lines", "nowhere", (".line",), ("lines.config",))
    vars(language)["reader"] = OneLineReader()
    languages().append(language)
    yield
    languages().remove(language)


def test_a_new_language_needs_no_change_to_those_who_ask(another_language, tree, tmp_path):
    (use,) = Index(tree, Cache(tmp_path / "cache")).uses_of("orders")
    assert (use.access, use.place.path) == ("reads", "shop.line")
    assert [str(region) for region in named_parts("Test `list_orders`", tree)] == ["list_orders in shop.line"]
    assert belongs_to_tests("lines.config")


def test_a_change_in_an_unknown_language_is_unexamined(tree):
    (piece,) = cut(Change(tree, tree.with_content("shop.line", SOURCE.replace("id", "total").encode())))
    assert "no check can follow" in piece.blind_spot.reason
    assert language_of("shop.line") not in languages()
    assert not belongs_to_tests("lines.config")
