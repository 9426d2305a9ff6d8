"""Reads Python with the standard library's parser, and with ruff."""

import ast
import re
from collections.abc import Iterator

from harness.languages.python import facts as index_facts
from harness.languages.python import injection, ruff, settings, test_source, texts
from harness.languages.python.bindings import outline
from harness.languages.python.definitions import (
    Function,
    changed_definitions,
    definitions,
    functions,
    line_range,
    parse,
    reads,
    statements,
    walk,
)
from harness.languages.python.literals import sql_literals
from harness.languages.python.moves import only_moved
from harness.languages.python.mutants import mutants
from harness.languages.python.pieces import pieces_of
from harness.languages.python.repair import possible_repairs
from harness.languages.reader import SourceReader
from harness.languages.records import Definition, SqlLiteral
from harness.languages.references import References

_RENDERS = re.compile(r"(?m)^\s*(?:from|import) (?:django|flask|jinja2|(?:fastapi|starlette)\.templating)\b")


class PythonReader(SourceReader):
    linter = "ruff"
    finds_undefined_names = True
    imports_a_driver = re.compile(
        r"(?m)^\s*(?:from|import) "
        r"(?:django\.db|(?:flask_)?sqlalchemy|sqlmodel|psycopg|asyncpg|peewee|tortoise|clickhouse)"
    )
    builds_a_risky_query = re.compile(r"\.(?:annotate|aggregate|offset|not_in|notin_)\(|\bfunc\.(?:sum|avg|count)\(")
    defines_tests = re.compile(
        r"(?m)^\s*(?:(?:async )?def test|(?:from|import) .*\b(?:pytest|unittest|django\.test)\b)"
    )

    pieces = staticmethod(pieces_of)
    only_moved = staticmethod(only_moved)
    changed_definitions = staticmethod(changed_definitions)
    built_texts = staticmethod(texts.built_texts)
    facts = staticmethod(index_facts.facts_of)
    mapped_models = staticmethod(index_facts.mapped_models)
    keyed_values = staticmethod(settings.keyed_values)
    variables_without_default = staticmethod(settings.variables_without_default)
    errors = staticmethod(ruff.errors)
    lint = staticmethod(ruff.lint)
    new_injections = staticmethod(injection.new_injections)
    repairs = staticmethod(possible_repairs)
    mutants = staticmethod(mutants)
    changed_tests = staticmethod(test_source.changed_tests)
    changes_only_tests = staticmethod(test_source.changes_only_tests)
    assertions = staticmethod(test_source.assertions)

    def renders_templates(self, references: References) -> bool:
        return any(path.endswith(".py") and _RENDERS.search(text) for path, text in references.texts.items())

    def module_name(self, path: str) -> str:
        return super().module_name(path).removesuffix(".__init__")

    def definitions(self, source: str) -> list[Definition]:
        found = []
        for name, node in definitions(parse(source)):
            body = range(node.body[0].lineno, line_range(node).stop)
            found.append(Definition(name, node.lineno, line_range(node), body, isinstance(node, Function)))
        return found

    def code_at(self, source: str, line: int) -> str:
        return outline([node for _, node in definitions(parse(source)) if node.lineno == line])

    def lines_using(self, source: str, name: str, in_strings: re.Pattern[str] | None) -> Iterator[int]:
        for node, _ in walk(parse(source)) if name in source else ():
            text = node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
            if isinstance(node, ast.expr) and (reads(node, name) or (text and in_strings and in_strings.search(text))):
                yield node.lineno

    def sql_literals(self, source: str) -> list[SqlLiteral]:
        return list(sql_literals(source).values())

    def statements(self, source: str) -> list[range]:
        found = {node: lines for _, each in functions(parse(source)) for node, lines in statements(each)}
        return list(found.values())


READER = PythonReader()
