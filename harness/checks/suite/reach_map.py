"""Which functions each test ran, and which statements it sent."""

import bisect
import functools
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from harness.checks.pairing.traffic import Span, Traffic
from harness.core.engines import Engine
from harness.dialects.statements import Received
from harness.languages.piece import digest
from harness.sql.parse import Sql

Functions = Mapping[str, Sequence[int]]
"""By path, a line within each."""

EVERY_FILE = ""
_LONGEST_STATEMENT = 50_000
_VALUES = re.compile(r"(?:'[^']*'|\$?\d+|[, ])+")


@dataclass(frozen=True)
class ReachNote:
    """A row that the hooks write. Without a test it is about a file's tests, and without a file about all."""

    test: str
    file: str
    functions: Functions


@dataclass(frozen=True)
class Example:
    """Stands for all statements that differ from it only in their values."""

    engine: Engine
    text: str
    values: Mapping[str, str]

    @functools.cached_property
    def query(self) -> Sql | None:
        sent = Traffic.of([Received(self.engine, self.text, values=self.values)], [], []).sent
        return next((each.sql for each in reversed(sent) if each.is_query), None)


@dataclass(frozen=True)
class ReachMap:
    by_test: Mapping[str, Functions] = field(default_factory=dict)
    """A test that is missing here may run anything."""
    by_file: Mapping[str, Functions] = field(default_factory=dict)
    """What ran for all the tests of a file, or of `EVERY_FILE`."""
    sent: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By test, the keys of its statements."""
    examples: Mapping[str, Example] = field(default_factory=dict)

    def has_run(self, path: str) -> bool:
        return any(path in ran for each in (self.by_test, self.by_file) for ran in each.values())

    def queries_of(self, test: str) -> list[Sql]:
        """Only those that read or write the application's rows."""
        return [sql for key in self.sent.get(test, ()) if key in self.examples and (sql := self.examples[key].query)]

    def keys_naming(self, word: str) -> set[str]:
        """Of the statements whose text holds the word. A large suite has far too many to parse them all."""
        if word not in self._keys_by_word:
            self._keys_by_word[word] = {key for key, each in self.examples.items() if word.lower() in each.text.lower()}
        return self._keys_by_word[word]

    @functools.cached_property
    def _keys_by_word(self) -> dict[str, set[str]]:
        return {}

    def queries_naming(self, word: str) -> dict[str, Sql]:
        """By key."""
        return {key: sql for key in sorted(self.keys_naming(word)) if (sql := self.examples[key].query)}

    def queries_like(self, sql: Sql) -> dict[str, Sql]:
        """Those that may be the same statement, since they name one of its tables."""
        return self.queries_naming(max(sorted(sql.relations), key=len, default=""))

    @classmethod
    def joined(cls, parts: Sequence["ReachMap"]) -> "ReachMap":
        """Of runs of different tests."""
        files = {file for each in parts for file in each.by_file}
        return cls(
            {test: ran for each in parts for test, ran in each.by_test.items()},
            {file: _joined(each.by_file.get(file, {}) for each in parts) for file in files},
            {test: keys for each in parts for test, keys in each.sent.items()},
            {key: example for each in parts for key, example in each.examples.items()},
        )

    def with_tests_of(self, earlier: "ReachMap", tests: Collection[str]) -> "ReachMap":
        """For a run that left those tests out."""
        kept = {test: earlier.sent[test] for test in tests if test in earlier.sent}
        by_test = {test: earlier.by_test[test] for test in tests if test in earlier.by_test}
        examples = {key: earlier.examples[key] for keys in kept.values() for key in keys}
        return ReachMap.joined([ReachMap(by_test, earlier.by_file, kept, examples), self])


class ReachRecorder:
    """It is told every statement of a run, however many there are."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self._tests = sorted((span for span in spans if span.kind == "test"), key=lambda span: span.start)
        self._starts = [span.start for span in self._tests]
        self._sent: dict[str, set[str]] = {}
        self._examples: dict[str, Example] = {}
        self._keys: dict[str, str] = {}

    def hear(self, statement: Received) -> None:
        place = bisect.bisect(self._starts, statement.time) - 1
        if place < 0 or statement.time > self._tests[place].end or len(statement.text) > _LONGEST_STATEMENT:
            return
        # Parsing each statement would take as long as the tests did.
        if not (key := self._keys.get(rough := _VALUES.sub(" ", statement.text))):
            key = self._keys[rough] = digest(rough)
            self._examples[key] = Example(statement.engine, statement.text, statement.values)
        self._sent.setdefault(self._tests[place].name, set()).add(key)

    def map(self, notes: Iterable[ReachNote]) -> ReachMap:
        by_test: dict[str, list[Functions]] = {}
        by_file: dict[str, list[Functions]] = {}
        for note in notes:
            (by_test if note.test else by_file).setdefault(note.test or note.file, []).append(note.functions)
        tests, files = ({name: _joined(parts) for name, parts in each.items()} for each in (by_test, by_file))
        return ReachMap(tests, files, {test: sorted(keys) for test, keys in self._sent.items()}, self._examples)


def covering(items_by_test: Mapping[str, Collection[object]]) -> list[str]:
    """Few tests that together have every item, those with the most first."""
    chosen, covered = [], set[object]()
    for test in sorted(items_by_test, key=lambda test: (-len(items_by_test[test]), test)):
        if not covered.issuperset(items_by_test[test]):
            chosen.append(test)
            covered.update(items_by_test[test])
    return chosen


def _joined(parts: Iterable[Functions]) -> Functions:
    lines: dict[str, set[int]] = {}
    for part in parts:
        for path, own in part.items():
            lines.setdefault(path, set()).update(own)
    return {path: sorted(own) for path, own in lines.items()}
