"""What can be asked of source code without running it."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from harness.languages.facts import Facts, MappedModel
from harness.languages.fallback import other_file
from harness.languages.piece import Piece
from harness.languages.records import Definition, Diagnostic, Injection, KeyedValues, Mutant, Repair, SqlLiteral, Text
from harness.languages.references import References
from harness.workspace.change import FileChange
from harness.workspace.tree import Tree

_NOTHING = re.compile(r"(?!)")


class SourceReader:
    """A language overrides what it can answer. This class finds nothing, so a change to its files stays unexamined."""

    linter = ""
    """The name of what `lint` runs."""
    finds_undefined_names = False
    refuses_circular_imports = True
    """Whether a module that loads in one test can fail in another, which imports its neighbours in another order."""
    imports_a_driver = _NOTHING
    """Matches source that uses a database."""
    builds_a_risky_query = _NOTHING
    """Matches source that has an ORM aggregate or page."""
    defines_tests: re.Pattern[str] | None = None
    """Matches source that really holds tests. Without it, the file's name decides."""

    def is_only_a_suite(self, source: str) -> bool:
        """Whether a file in a folder of tests holds tests, and nothing that serves other files."""
        return False

    def may_import(self, source: str, module: str) -> bool:
        """For source that has the module's name as a word."""
        return True

    def pieces(self, file: FileChange, references: References, *, is_migration: bool) -> list[Piece]:
        return [other_file(file)]

    def only_moved(self, files: Sequence[FileChange], references: References) -> Collection[tuple[str, str]]:
        """By path and outermost name: what only goes to another file, and the imports that follow it."""
        return ()

    def why_apart(self, path: str, file: FileChange | None, references: References) -> str:
        """Why no database work reaches a file of any kind, as in a front end. `file` is None for a binary one."""
        return ""

    def renders_templates(self, references: References) -> bool:
        """Whether the repository has a template engine whose rendering this language's hooks follow."""
        return False

    def module_name(self, path: str) -> str:
        """The dotted name by which people and other files refer to the file."""
        return path.rpartition(".")[0].replace("/", ".")

    def definitions(self, source: str) -> list[Definition]:
        """Outer ones first."""
        return []

    def changed_definitions(self, file: FileChange) -> set[str]:
        """The innermost ones around the changed lines, or `MODULE_LEVEL`. Comments and imports do not count."""
        return set()

    def code_at(self, source: str, line: int) -> str:
        """The definition on that line, in a form that comments and layout do not change."""
        return ""

    def lines_using(self, source: str, name: str, in_strings: re.Pattern[str] | None) -> Iterable[int]:
        """Where the name is read, or a string matches the pattern."""
        return []

    def sql_literals(self, source: str) -> Iterable[SqlLiteral]:
        return []

    def built_texts(self, source: str) -> Mapping[Text, str]:
        """The strings that the file puts together, each with the name of the function or variable that holds it."""
        return {}

    def facts(self, source: str) -> Facts:
        """The symbols, the models and their uses. The index adds the words and the SQL."""
        return Facts()

    def mapped_models(self, files: Mapping[str, Facts]) -> Iterable[MappedModel]:
        """The models that have a table, given all of the language's files."""
        return []

    def keyed_values(self, source: str, keys: Collection[str], env: Mapping[str, str]) -> Iterable[KeyedValues]:
        """What each dictionary and call gives those keys, when the environment's variables are `env`."""
        return []

    def variables_without_default(self, source: str) -> Iterable[tuple[str, bool]]:
        """The environment's variables that it reads, each with whether the code fails without it."""
        return []

    def variables_set(self, source: str) -> Mapping[str, str]:
        """The environment's variables that it gives a constant value when it is imported."""
        return {}

    def errors(self, sources: Mapping[str, str]) -> Iterable[Diagnostic]:
        """Syntax errors and undefined names."""
        return []

    def lint(self, sources: Mapping[str, str]) -> Iterable[Diagnostic]:
        """Likely mistakes, the surest first, and nothing about style."""
        return []

    def new_injections(self, files: Sequence[FileChange], patched: Tree) -> Iterable[Injection]:
        return []

    def repairs(self, task: str, base: Tree) -> list[Repair]:
        """Every way to do the task that needs no model, as for a misspelt name."""
        return []

    def statements(self, source: str) -> list[range]:
        """The lines of each statement that stands in a function. Of a block, only its heading's."""
        return []

    def mutants(self, path: str, source: str, statements: Collection[range]) -> Iterable[Mutant]:
        return []

    def changed_tests(self, file: FileChange) -> set[str]:
        """The bare names of the test functions that are added, edited or removed."""
        return set()

    def changes_only_tests(self, file: FileChange) -> bool:
        """False if a helper or a fixture changes too, or if that is not known."""
        return False

    def assertions(self, source: str) -> Mapping[str, int]:
        """By the name of each test's definition, how many it has that can fail."""
        return {}


READER = SourceReader()
