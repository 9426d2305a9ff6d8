"""Which tests a change cannot affect, as far as an earlier run's map can vouch for that.

It vouches for the bodies of functions, for tests and their files, for values that only functions use, and for an ORM's
querysets and managers, which reach the tests that use their table. After any other edit, every test runs.
"""

import functools
import re
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from harness.checks.deployment import is_for_deployment
from harness.checks.suite.layout import configures_tests, files_naming, function_name, is_file_of_tests, tests_importing
from harness.checks.suite.observe import Observed, RunOptions
from harness.checks.suite.reach_map import EVERY_FILE, Functions, ReachMap, covering
from harness.languages.piece import Piece
from harness.languages.records import Definition
from harness.languages.registry import is_program, reader_of
from harness.project.testing import belongs_to_tests
from harness.workspace.change import Change, FileChange

_MOST_LENDERS = 8
# These neither register a function nor stand between it and its callers.
_PLAIN = re.compile(r"\s*@(?:staticmethod|classmethod|property)\s*")
_WHOLE_FILE = range(2**31)


@dataclass(frozen=True)
class Selection:
    change: Change
    pieces: Sequence[Piece]

    @functools.cached_property
    def is_possible(self) -> bool:
        return all(map(self._is_mapped, self.pieces))

    @property
    def is_idle(self) -> bool:
        """Whether it cannot matter to any test, as where only docs or a front end differ."""
        return self.is_possible and all(
            each.unrelated and not each.name and each.kind != "test" for each in self.pieces
        )

    def reaching(self, known: Observed) -> set[str]:
        """The tests of the base's run that are known to meet the change."""
        files = {file for file, ran in known.map.by_file.items() if self._meets(ran)} | self._test_files
        return {
            test
            for test, result in (known.tests or {}).items()
            for ran in [known.map.by_test.get(test, {})]
            if {result.file, EVERY_FILE} & files
            or self._meets(ran)
            or not self._test_files.isdisjoint(ran)
            or (result.file in self._edited_tests and function_name(test) in self._edited_tests[result.file])
        } | self._using_a_model(known)

    def _using_a_model(self, known: Observed) -> set[str]:
        """Also the tests that send nothing, or that name the model, since they may look at a query and not send it."""
        found, tests = set[str](), known.tests or {}
        for model in {piece.model for piece in self.pieces if piece.model and not piece.inert}:
            keys, files = known.map.keys_naming(f'_{model}"'), set(files_naming(self.change.patched, model))
            found |= {
                test
                for test, result in tests.items()
                for sent in [known.map.sent.get(test, ())]
                if not (keys and sent) or result.file in files or not keys.isdisjoint(sent)
            }
        return found

    def unaffected(self, known: Observed) -> set[str]:
        """Those that will end as they did. Without a change, that is all that ended."""
        ended = set(known.having("passed", "failed", "skipped"))
        if not self.change.paths:
            return ended
        return (ended & known.map.by_test.keys()) - self.reaching(known) if self.is_possible else set()

    def lenders(self, known: Observed) -> set[str]:
        """Tests of the neighbours of each changed function that no test calls. Replay borrows their arguments."""
        ran, found = {test: known.map.by_test.get(test, {}) for test in known.having("passed")}, set[str]()
        for piece in (piece for piece in self.pieces if piece.kind == "function" and not piece.is_new):
            in_file = {test: functions.get(piece.path, ()) for test, functions in ran.items()}
            if not any(piece.holds(piece.path, line, on_base=True) for lines in in_file.values() for line in lines):
                found.update(covering(in_file)[:_MOST_LENDERS])
        return found

    def sparing(self, known: Observed | None, spared: Set[str]) -> RunOptions:
        """Has a run leave those tests out."""
        if not (known and known.tests):
            return RunOptions()
        keeps_names = known.complete and not any(map(_may_break_an_import, self.pieces))
        files = {known.tests[test].file for test in spared} - {known.tests[t].file for t in known.tests.keys() - spared}
        files -= {"", *self._edited_tests}
        return RunOptions(skip_tests=sorted(spared), skip_files=sorted(files) if keeps_names else ())

    def run(
        self, known: Observed, spared: Set[str], options: RunOptions, run: Callable[[RunOptions], Observed]
    ) -> Observed:
        """Of the patched tree, with the results of the spared tests taken over from the base's run."""
        if not (spared and known.tests):
            return run(options)
        seen = run(options.with_tests_of(self.sparing(known, spared)))
        if seen.tests is None:
            return seen
        carried = frozenset(spared - seen.tests.keys())
        statements = seen.reach.statements + sum(len(known.map.sent.get(test, ())) for test in carried)
        return replace(
            seen,
            tests={**{test: result for test, result in known.tests.items() if test in carried}, **seen.tests},
            reach=replace(seen.reach, statements=statements),
            map=seen.map.with_tests_of(self._moved(known.map), carried),
            carried=carried,
        )

    def _is_mapped(self, piece: Piece) -> bool:
        if piece.kind == "test":
            return self._holds_tests(piece.path) and is_program(piece.path)
        # What a deployment file says of the tests is a part of the project, and so of the map's key.
        if piece.unrelated or is_for_deployment(piece.path):
            return not configures_tests(piece.path, self.change)
        if piece.inert or piece.users or piece.model or piece.only_defines:
            return True
        if piece.kind != "function" or piece.blind_spot:
            # Whatever reads a new constant has changed as well.
            is_read = piece.must_run and not piece.blind_spot and all(code.function for code in piece.must_run)
            return piece.kind == "value" and piece.is_new and bool(is_read) and not self._may_override(piece)
        # A decorator may turn a caller away, or register the function.
        old, new = (self._decorated_headings(piece, on_base=on_base) for on_base in (True, False))
        return old == new and not (piece.is_new and self._may_override(piece))

    def _may_override(self, piece: Piece) -> bool:
        """For a new member of a class. One whose name the patch brings, and uses itself, was made for that use."""
        owner, _, name = piece.name.rpartition(".")
        if any(each.only_defines and (each.path, each.name) == (piece.path, owner) for each in self.pieces):
            return False
        if not owner or name.endswith("__"):
            return bool(owner)
        use = re.compile(rf"\b{re.escape(name)}\b")
        is_used = any(use.search(each.after) for each in self.pieces if each.name.rpartition(".")[2] != name)
        return not ((is_used or name.startswith("_")) and not files_naming(self.change.base, name))

    def _decorated_headings(self, piece: Piece, *, on_base: bool) -> list[list[str]]:
        file = self._files[piece.path]
        lines = (file.before if on_base else file.after).split("\n")
        own = (each for each in _definitions(file, on_base=on_base) if each.name == piece.name)
        headings = (each for each in own if not all(map(_PLAIN.fullmatch, lines[each.lines.start - 1 : each.line - 1])))
        return [lines[each.lines.start - 1 : each.body.start - 1] for each in headings]

    @functools.cached_property
    def _files(self) -> dict[str, FileChange]:
        return {file.path: file for file in self.change.texts}

    @functools.cached_property
    def _edited_tests(self) -> dict[str, set[str]]:
        """For the files in which nothing else changes, the names of the tests that come, go or are edited."""
        paths = {piece.path for piece in self.pieces if piece.kind == "test"}
        files = (self._files[path] for path in paths & self._files.keys() if self._files[path].after)
        alone = [file for file in files if is_program(file.path) and reader_of(file.path).changes_only_tests(file)]
        # One that imports another edited file may inherit its tests.
        heirs = {heir for path in paths for heir in tests_importing(self.change.patched, PurePosixPath(path).stem)}
        return {file.path: reader_of(file.path).changed_tests(file) for file in alone if file.path not in heirs}

    @functools.cached_property
    def _whole_files(self) -> set[str]:
        """The edited test files, and the files that may use one of those, or a name that is removed or reworded."""
        tree, found = self.change.patched, set[str]()
        for piece in self.pieces:
            module = PurePosixPath(piece.path)
            module_name = module.parent.name if module.stem in ("__init__", "index") else module.stem
            if piece.kind == "test":
                found |= {piece.path, *tests_importing(tree, module_name)} - self._edited_tests.keys()
            elif piece.inert and piece.kind != "function":
                found |= {piece.path, *files_naming(tree, piece.name.partition(".")[0])}
            elif piece.users:
                found |= set(filter(belongs_to_tests, files_naming(tree, piece.name.partition(".")[0])))
            elif piece.name and not piece.after:
                *owners, name = piece.name.split(".")
                found |= set(files_naming(tree, owners[-1] if owners else module_name, name)) - {piece.path}
        return found

    @functools.cached_property
    def _test_files(self) -> set[str]:
        return set(filter(self._holds_tests, self._whole_files))

    def _holds_tests(self, path: str) -> bool:
        return is_file_of_tests(path, self.change.base, self.change.patched)

    @functools.cached_property
    def _lines(self) -> dict[str, list[range]]:
        """On the base."""
        lines = {path: [_WHOLE_FILE] for path in self._whole_files - self._test_files}
        for path, names in self._edited_tests.items():  # A fixture or a helper may be named like a test.
            old = _definitions(self._files[path], on_base=True)
            lines.setdefault(path, []).extend(each.lines for each in old if names.intersection(each.name.split(".")))
        for piece in self.pieces:
            lines.setdefault(piece.path, []).extend(piece.old_lines if piece.kind == "function" else ())
            for path, name in piece.users:
                old = reader_of(path).definitions(self.change.base.text(path))
                lines.setdefault(path, []).extend(each.lines for each in old if each.name == name)
        return lines

    def _meets(self, ran: Functions) -> bool:
        return any(line in span for path, spans in self._lines.items() for line in ran.get(path, ()) for span in spans)

    def _moved(self, known: ReachMap) -> ReachMap:
        """With the lines at which the patched tree has the same functions."""
        movers = {path: _mover(file) for path, file in self._files.items() if is_program(path)}

        def moved(ran: Functions) -> Functions:
            edited = {path: [new for line in ran[path] for new in movers[path](line)] for path in movers if path in ran}
            return {**ran, **edited}

        by_test, by_file = ({name: moved(ran) for name, ran in each.items()} for each in (known.by_test, known.by_file))
        return replace(known, by_test=by_test, by_file=by_file)


def _may_break_an_import(piece: Piece) -> bool:
    """A name that goes may be missed, and one that is newly imported may close a circle."""
    is_new_import = piece.is_new and piece.kind not in ("function", "test")
    is_at_risk = is_program(piece.path) and reader_of(piece.path).refuses_circular_imports
    return is_at_risk and (is_new_import or not piece.after)


def _definitions(file: FileChange, *, on_base: bool) -> list[Definition]:
    return [
        each for each in reader_of(file.path).definitions(file.before if on_base else file.after) if each.is_function
    ]


def _mover(file: FileChange) -> Callable[[int], list[int]]:
    """By name where it can, since a diff may take one function's first line for another's."""
    old, new = _definitions(file, on_base=True), _definitions(file, on_base=False)

    @functools.cache
    def move(line: int) -> list[int]:
        if name := next((each.name for each in old if line in each.lines), None):
            return [each.lines.start for each in new if each.name == name]
        return [line + sum(len(come) - len(gone) for gone, come in file.edits if gone.stop <= line)]

    return move
