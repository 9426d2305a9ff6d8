"""Reads JavaScript and TypeScript with tree-sitter, which runs none of the repository's code."""

import re
from collections.abc import Iterator, Mapping

from harness.core.text import one_line
from harness.languages.javascript import facts as index_facts
from harness.languages.javascript import injection, settings, test_source, texts
from harness.languages.javascript.apart import why_apart
from harness.languages.javascript.definitions import changed_definitions, code_at, definitions, reads, statements
from harness.languages.javascript.literals import literal_text, sql_literals
from harness.languages.javascript.mutants import mutants
from harness.languages.javascript.pieces import pieces_of
from harness.languages.javascript.syntax import FUNCTIONS, STRINGS, brackets_match, first_error, line_of, parse, text_of
from harness.languages.reader import SourceReader
from harness.languages.records import Diagnostic, SqlLiteral

_OPENS_A_SUITE = re.compile(r"(?m)^(?:describe|suite|it|test)\b[\w.]*\(")
# In Mocha, a hook outside any suite runs for the tests of all files.
_SERVES_OTHERS = re.compile(r"(?m)^(?:before|after|setup|teardown|global|export|module\.exports)")


class JavaScriptReader(SourceReader):
    linter = "syntax"
    refuses_circular_imports = False
    imports_a_driver = re.compile(
        r"""(?:\bfrom|\bimport\(?|\brequire\()\s*["'](?:pg|pg-promise|postgres|slonik|knex|objection|kysely|typeorm"""
        r"""|sequelize|drizzle-orm|@(?:prisma|mikro-orm|clickhouse|neondatabase|supabase|databases))["'/]"""
    )
    builds_a_risky_query = re.compile(r"\.(?:groupBy|offset|skip|whereNotIn|sum|avg|aggregate)\(|\bnotInArray\(")
    defines_tests = re.compile(
        r"(?m)^\s*(?:await )?(?:describe|it|test|suite|tap)\b[\w.]*\s*[(`]|\bassert\b|\bexpect\("
    )

    pieces = staticmethod(pieces_of)
    why_apart = staticmethod(why_apart)
    definitions = staticmethod(definitions)
    changed_definitions = staticmethod(changed_definitions)
    code_at = staticmethod(code_at)
    built_texts = staticmethod(texts.built_texts)
    facts = staticmethod(index_facts.facts_of)
    mapped_models = staticmethod(index_facts.mapped_models)
    keyed_values = staticmethod(settings.keyed_values)
    variables_without_default = staticmethod(settings.variables_without_default)
    variables_set = staticmethod(settings.variables_set)
    new_injections = staticmethod(injection.new_injections)
    mutants = staticmethod(mutants)
    changed_tests = staticmethod(test_source.changed_tests)
    changes_only_tests = staticmethod(test_source.changes_only_tests)
    assertions = staticmethod(test_source.assertions)

    def errors(self, sources: Mapping[str, str]) -> Iterator[Diagnostic]:
        """The grammars refuse a little valid TypeScript and JSX, so there only brackets that do not match count."""
        for path, source in sources.items():
            module = parse(source)
            is_plain = path.endswith("js") and not (module.all("jsx_opening_element") or "@flow" in source)
            if (root := module.root).has_error and (is_plain or not brackets_match(root)):
                node = first_error(root)
                what = (
                    f"`{node.type}` is missing"
                    if node.is_missing
                    else f"`{one_line(text_of(node), 40)}` is not valid here"
                )
                yield Diagnostic("syntax", path, line_of(node), f"{what}.")

    lint = errors

    def is_only_a_suite(self, source: str) -> bool:
        return bool(_OPENS_A_SUITE.search(source)) and not _SERVES_OTHERS.search(source)

    def may_import(self, source: str, module: str) -> bool:
        named = rf"""\b(?:from|import|require)\b[^\n]*/{re.escape(module)}(?:\.\w+|/index[.\w]*|/)?["'`]"""
        return bool(re.search(named, source))

    def module_name(self, path: str) -> str:
        return super().module_name(path).removesuffix(".index")

    def lines_using(self, source: str, name: str, in_strings: re.Pattern[str] | None) -> Iterator[int]:
        if name in source:
            yield from map(line_of, reads(parse(source), name))
            strings = parse(source).all(*STRINGS)
            yield from (line_of(node) for node in strings if in_strings and in_strings.search(literal_text(node)))

    def sql_literals(self, source: str) -> list[SqlLiteral]:
        return list(sql_literals(source).values())

    def statements(self, source: str) -> list[range]:
        return list(
            {node: lines for each in parse(source).all(*FUNCTIONS) for node, lines in statements(each)}.values()
        )


READER = JavaScriptReader()
