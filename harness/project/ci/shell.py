"""Follows a shell script without running it, and gives the commands that it would run, with folder and variables.

A function counts where it is called, and a `for` loop once for each value. `if` and `case` count by the branch that the
known values select. An `if` that asks about files or programs takes its first branch, and a `case` on a value that only
a real run has is left out.
"""

import posixpath
import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise, takewhile

from harness.project.ci.expressions import UNKNOWN
from harness.project.ci.shell_conditions import ASSUMED, FAILED, SUCCEEDED, Status, matches, status_of
from harness.project.ci.shell_syntax import Clause, Expansion, Pipeline, ShellBlock, Word, unquote
from harness.project.effort import counted_text, spend, spend_on_matching
from harness.project.environment import WORKSPACE

__all__ = ["Command", "ShellReader", "unquote"]

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_DECLARATIONS = ("export", "local", "declare", "readonly")
_SET_BY_GITHUB = {"CI": "true", "GITHUB_ACTIONS": "true", "RUNNER_OS": "Linux"}
_SET_WHEN_TESTS_RUN = re.compile(r"PATH|HOME|PYTHONPATH|VIRTUAL_ENV|GITHUB_(?:ENV|PATH|OUTPUT)")


@dataclass(frozen=True)
class Command:
    words: Sequence[str]
    """As they were typed, with their quotes, and with known variables filled in."""
    folder: str
    env: Mapping[str, str]
    is_condition: bool = False
    """Whether an `if` or a loop runs it to see if it fails."""

    @property
    def values(self) -> list[str]:
        return [unquote(word) for word in self.words]

    @property
    def text(self) -> str:
        return " ".join(self.words)

    def with_words(self, *words: str) -> "Command":
        return replace(self, words=words)


_Commands = Generator[Command, None, Status]


@dataclass
class _Jump(Exception):
    """`exit`, `return`, `break` or `continue`, on its way to the block that it ends."""

    keyword: str
    status: Status


@dataclass
class ShellReader:
    folder: str
    env: dict[str, str]
    arguments: Sequence[str] = ()
    exported: dict[str, str] = field(default_factory=dict)
    """What the script wrote to $GITHUB_ENV, for later steps."""
    in_condition: bool = False
    _arrays: dict[str, list[str]] = field(default_factory=dict)
    _functions: dict[str, ShellBlock] = field(default_factory=dict)
    _hidden: dict[str, str | None] = field(default_factory=dict)
    """The values that the running function's local variables hide."""
    _earlier_folders: tuple[str, ...] = ()
    _is_last_turn: bool = False

    def read(self, script: ShellBlock) -> Iterator[Command]:
        spend(len(self.env))
        with suppress(_Jump):
            yield from self._block(script)

    def _block(self, block: ShellBlock) -> _Commands:
        first, *clauses = block.clauses
        spend(10 * sum(1 + len(clause.pipelines) for clause in block.clauses), items=0)
        match block.kind:
            case "function_definition":
                name = self._words([word for clause in block.clauses for word in clause.words][:1])
                body = [each for each in block.clauses[-1].pipelines if each.blocks]
                self._functions |= dict.fromkeys(name, ShellBlock("body", [Clause("", body)]))
            case "variable_assignment":
                name = self._words(first.words)
                elements = self._words([word for clause in clauses for word in clause.words])
                if target := _ASSIGNMENT.fullmatch("".join(name)):
                    self._arrays[target[1]] = (self._arrays.get(target[1], []) if target[2] else []) + elements
            case "subshell":
                spend(10 * len(self.env | self._arrays | self._functions))
                inner = replace(self, env={**self.env}, _arrays={**self._arrays}, _functions={**self._functions})
                return (yield from _until(inner._block(replace(block, kind="body")), "exit", "return"))
            case "if_statement":
                return (yield from self._if(clauses))
            case "case_statement":
                return (yield from self._case(clauses))
            case "c_style_for_statement":
                # We do no arithmetic, so it gets one turn.
                body = [each for clause in clauses if clause.keyword == "do" for each in clause.pipelines]
                yield from _until(self._list(body), "break", "continue")
            case "for_statement" | "while_statement":
                yield from self._loop(clauses)
            case _:
                return (yield from self._list([each for clause in block.clauses for each in clause.pipelines]))
        return ASSUMED

    def _list(self, pipelines: Sequence[Pipeline], *, is_sure: bool = True) -> _Commands:
        """A jump ends no more than these pipelines, unless it is sure that they run."""
        status = ASSUMED
        try:
            for pipeline in pipelines:
                if not pipeline.operator:
                    status = yield from self._pipeline(pipeline)
                elif status.succeeded is not (pipeline.operator == "||"):
                    after = yield from self._list([replace(pipeline, operator="")], is_sure=status.is_sure)
                    status = status.followed_by(pipeline.operator, after)
        except _Jump:
            if is_sure:
                raise
            return Status(None)
        return status

    def _condition(self, clause: Clause) -> _Commands:
        outer, self.in_condition = self.in_condition, True
        try:
            status = yield from self._list(clause.pipelines)
        finally:
            self.in_condition = outer
        return status.negated if clause.keyword == "until" else status

    def _if(self, clauses: Sequence[Clause]) -> _Commands:
        status, is_sure = ASSUMED, True
        for clause in clauses:
            if clause.keyword in ("if", "elif"):
                status = yield from self._condition(clause)
                is_sure &= status.is_sure
            elif clause.keyword == "else" or (clause.keyword == "then" and status.succeeded is not False):
                status = yield from self._list(clause.pipelines, is_sure=is_sure)
                return status if is_sure else Status(status.succeeded)
        return ASSUMED

    def _case(self, clauses: Sequence[Clause]) -> _Commands:
        subject = "".join(self._fill(word) for word in clauses[0].words)
        status, falls_through = ASSUMED, False
        for at, (patterns, arm) in enumerate(pairwise(clauses[:-1])):
            if arm.keyword != ")":
                continue
            found = matches(subject, [self._fill(word) for word in patterns.words if word != ["|"]], self.env)
            if found.succeeded or falls_through:
                status = yield from self._list(arm.pipelines, is_sure=found.is_sure)
                falls_through = clauses[at + 2].keyword == ";&"
                if clauses[at + 2].keyword not in (";&", ";;&"):
                    break
        return status

    def _loop(self, clauses: Sequence[Clause]) -> Iterator[Command]:
        by_keyword = {clause.keyword: clause for clause in clauses}
        body = by_keyword.get("do", Clause("")).pipelines
        outer, self._is_last_turn = self._is_last_turn, False
        if clauses and clauses[0].keyword == "for":
            name = "".join(self._words(clauses[0].words))
            values = self._words(by_keyword["in"].words) if "in" in by_keyword else self.arguments
            for value in takewhile(lambda _: not self._is_last_turn, values):
                self.env[name] = _known(unquote(value))
                yield from _until(self._list(body), "break", "continue")
        elif clauses:
            # A loop that waits for a server, or reads its input, has no turn that we can know.
            while not self._is_last_turn and (yield from self._condition(clauses[0])) == SUCCEEDED:
                count = len(self.arguments)
                yield from _until(self._list(body), "break", "continue")
                # Only a loop over the arguments is certain to end, so any other gets one turn.
                self._is_last_turn |= len(self.arguments) >= count
        self._is_last_turn = outer

    def _pipeline(self, pipeline: Pipeline) -> _Commands:
        if pipeline.words[:1] == [["!"]]:
            return (yield from self._pipeline(replace(pipeline, words=pipeline.words[1:]))).negated
        words = self._words(pipeline.words)
        spend_on_matching(" ".join(words))
        status = ASSUMED
        for block in pipeline.blocks:
            if "GITHUB_ENV" in "".join(words):
                for command in self._block(block):
                    self._export(command.words)
            else:
                status = yield from self._block(block)
        return (yield from self._command(words)) if words and not pipeline.blocks else status

    def _command(self, words: list[str]) -> _Commands:
        if words[0] in _DECLARATIONS:
            assigned = self._assigned(words)
            if words[0] == "local":
                self._hidden = {name: self.env.get(name) for name in [*words[1:], *assigned]} | self._hidden
                self.env |= {name: "" for name in words[1:] if name.isidentifier()}
            self.env |= assigned
            return ASSUMED
        words = words[1:] if words[0] == "env" else words
        prefix = list(takewhile(_ASSIGNMENT.fullmatch, words))
        assigned, words = self._assigned(prefix), words[len(prefix) :]
        if not words:
            self.env |= assigned
        elif words[0] in self._functions:
            with self._call(words, assigned) as body:
                return (yield from _until(self._block(body), "return"))
        elif not self._builtin(words):
            yield Command(words, self.folder, {**self.env, **assigned}, self.in_condition)
        return status_of(words, self.env)

    @contextmanager
    def _call(self, words: list[str], assigned: dict[str, str]) -> Iterator[ShellBlock]:
        """While a function runs it counts as undefined, so one that calls itself comes to an end."""
        body, outer = self._functions.pop(words[0]), (self.arguments, self._hidden)
        self.arguments = list(takewhile(lambda word: not re.match(r"\||[\d&]?[<>]", word), words[1:]))
        self._hidden = {name: self.env.get(name) for name in assigned}
        self.env |= assigned
        try:
            yield body
        finally:
            self.env = {name: value for name, value in (self.env | self._hidden).items() if value is not None}
            self.arguments, self._hidden = outer
            self._functions.setdefault(words[0], body)

    def _builtin(self, words: list[str]) -> bool:
        """Carries out a command that changes the shell itself. False for any other."""
        match [unquote(word) for word in words]:
            case ["popd", *_] | ["cd", "-", *_] if self._earlier_folders:
                self.folder, self._earlier_folders = self._earlier_folders[0], self._earlier_folders[1:]
            case ["cd" | "pushd", target, *_] if "$(" not in target:
                self._earlier_folders = (self.folder, *self._earlier_folders[:20])
                self.folder = posixpath.relpath(posixpath.join(WORKSPACE, self.folder, target), WORKSPACE)
            case ["shift", *count]:
                self.arguments = self.arguments[int(count[0]) if re.fullmatch("[0-9]", "".join(count)) else 1 :]
            case ["unset", *names]:
                self.env = {name: value for name, value in self.env.items() if name not in names}
            case ["exit", code, *_] if code != "0":
                # CI passes, so what led to a failure was our wrong guess.
                pass
            case ["exit" | "return" | "break" | "continue" as keyword, *code]:
                self._is_last_turn |= keyword == "break"
                raise _Jump(keyword, {"0": SUCCEEDED, "1": FAILED}.get("".join(code), ASSUMED))
            case ["echo" | "cat", *values] if any(re.search(r"GITHUB_ENV\}?$", value) for value in values):
                self._export(words)
            case _:
                return False
        return True

    def _export(self, words: Sequence[str]) -> None:
        lines = (
            line for before, word in pairwise(words) if before in ("echo", "<<<") for line in unquote(word).split("\n")
        )
        self.exported |= {match[1]: _known(match[3]) for match in map(_ASSIGNMENT.fullmatch, lines) if match}

    def _assigned(self, words: Sequence[str]) -> dict[str, str]:
        found = (match.groups() for match in map(_ASSIGNMENT.fullmatch, words) if match)
        return {name: (self.env.get(name, "") if adds else "") + _known(unquote(value)) for name, adds, value in found}

    def _words(self, words: Sequence[Word]) -> list[str]:
        filled: list[str] = []
        for word in words:
            spend(10 * len(self.env))
            inner = [part for part in word if part != '"']
            if (
                len(inner) == 1
                and isinstance(inner[0], Expansion)
                and (elements := self._elements(inner[0])) is not None
            ):
                spend(items=len(elements))
                filled += map(counted_text, elements)
            else:
                text = self._fill(word)
                filled += [text] if words[0] == ["[["] or re.search(r"""['"=(`\\]""", text) else text.split()
        return filled

    def _elements(self, variable: Expansion) -> Sequence[str] | None:
        """What `$@` or `${array[@]}` stands for. None for any other variable."""
        if variable.name in ("@", "*") and variable.operator in ("", ":-", "-"):
            return self.arguments or self._words([variable.operand])
        return self._arrays.get(variable.name) if variable.index in ("@", "*") and not variable.operator else None

    def _fill(self, word: Word) -> str:
        text = "".join(counted_text(part) if isinstance(part, str) else self._value(part) for part in word)
        spend_on_matching(text)
        return text

    def _value(self, variable: Expansion) -> str:
        """One that is unset here stays as typed, since the tests' shell may have it, as it has $DATABASE_URL."""
        name, operator = variable.name, variable.operator
        spend(items=1 + len(self.arguments) + len(self._arrays.get(name, ())))
        known = {"PWD": posixpath.normpath(WORKSPACE / self.folder), "GITHUB_WORKSPACE": str(WORKSPACE)}
        known |= {str(number): value for number, value in enumerate(map(unquote, self.arguments), 1)}
        known["#"] = str(len(self.arguments))
        value = known.get(name, self.env.get(name, _SET_BY_GITHUB.get(name)))
        if (elements := self._elements(variable)) is not None:
            value = " ".join(map(unquote, elements))
        elif name in self._arrays:
            value = {str(at): unquote(each) for at, each in enumerate(self._arrays[name])}.get(variable.index or "0")
        if value is None and _SET_WHEN_TESTS_RUN.fullmatch(name):
            return variable.typed
        is_set = bool(value) if operator.startswith(":") else value is not None
        if operator.lstrip(":") == "+":
            value = unquote(self._fill(variable.operand)) if is_set else ""
        elif operator.lstrip(":") in ("-", "=") and not is_set:
            value = self._fill(variable.operand).strip("'\"")
        elif operator not in ("", ":-", "-", ":=", "=", ":?", "?"):
            return variable.typed
        elif value is None and name.isdigit():
            value = ""
        spend(10 * len(value or ""))
        return variable.typed if value is None or re.search(r"""['"`$\\;&|<>()\n]""", value) else value


def _until(commands: _Commands, *keywords: str) -> _Commands:
    """The commands up to a jump of these kinds."""
    try:
        return (yield from commands)
    except _Jump as jump:
        if jump.keyword not in keywords:
            raise
        return jump.status


def _known(value: str) -> str:
    """Only a real run has the output of a command, though a program's path serves as its name does."""
    value = re.sub(r"^\$\((?:command -v|which) ([\w.-]+)\)$", r"\1", value)
    return UNKNOWN if re.search(r"\$\(|`", value) else value
