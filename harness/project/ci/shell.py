"""Reads a shell script as the simple commands that it would run, each with its folder and variables."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from harness.project.ci.expressions import UNKNOWN
from harness.project.effort import counted_text, spend, spend_on_matching
from harness.project.environment import WORKSPACE

_TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*)
    |(?P<end>\n|;;?|&&|\|\||[()])
    |(?P<heredoc><<-?\s*['"]?(?P<tag>\w+)['"]?[^\n]*\n.*?\n\s*(?P=tag)(?=\n|\Z))
    |(?P<word>(?:'[^']*'|"(?:\\.|[^"\\])*"|\$\((?:[^()]|\([^()]*\))*\)|`[^`]*`|\\.|&(?!&)|\|(?!\|)|[^\s;&|()'"`\\])+)""",
    re.VERBOSE | re.DOTALL,
)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_VARIABLE = re.compile(r"'[^']*'|\\.|\$(?:\{(?P<braced>[\w@*]+)(?::?[-=](?P<default>[^}]*))?\}|(?P<bare>[\d@*]|\w+))")
_SET_BY_THE_BENCH = re.compile(r"PATH|HOME|PYTHONPATH|VIRTUAL_ENV|GITHUB_(?:ENV|PATH|OUTPUT)")
_ARRAY = re.compile(r"\b(\w+)=\(\s*([^\s()]*)[^()]*\)")
_QUESTIONS = {"grep", "test", "[", "[[", "which"}
_BLOCKS = {"for": "done", "while": "done", "until": "done", "case": "esac", "if": "fi", "{": "}"}


@dataclass(frozen=True)
class Command:
    words: Sequence[str]
    """As they were typed, with their quotes, and with known variables filled in."""
    folder: str
    env: Mapping[str, str]

    @property
    def values(self) -> list[str]:
        return [unquote(word) for word in self.words]

    @property
    def text(self) -> str:
        return " ".join(self.words)

    def with_words(self, *words: str) -> "Command":
        return replace(self, words=words)


@dataclass
class Shell:
    folder: str
    env: dict[str, str]
    arguments: Sequence[str] = ()
    exported: dict[str, str] = field(default_factory=dict)
    """What the script wrote to $GITHUB_ENV, for later steps."""

    def read(self, script: str) -> Iterator[Command]:
        # The end of each here-document is searched for in all that follows it.
        spend(len(script) * (1 + script.count("<<")) + len(self.env))
        blocks: list[_Block] = []
        subshells: list[str] = []
        after_a_question = False
        for before, typed in _simple_commands(_ARRAY.sub(r"\1=\2", script)):
            if before == "(":
                subshells.append(self.folder)
            elif before == ")" and subshells:
                self.folder = subshells.pop()
            words = _enter_and_leave(blocks, [filled for word in typed for filled in self._fill(word)])
            spend(len(blocks), items=0)
            # After `||` comes a fallback, unless what came before only asked whether to go on.
            if words and (before != "||" or after_a_question) and all(block.active for block in blocks):
                yield from self._run(words)
            after_a_question = bool(_QUESTIONS.intersection(words))

    def _run(self, words: list[str]) -> Iterator[Command]:
        spend_on_matching(" ".join(words))
        words = words[1:] if words[0] in ("export", "env") else words
        assigned = {}
        while words and (match := _ASSIGNMENT.fullmatch(words[0])):
            assigned[match[1]] = UNKNOWN if re.search(r"\$\(|`", match[2]) else unquote(match[2])
            words = words[1:]
        if not words:
            self.env |= assigned
        elif words[0] in ("cd", "pushd") and len(words) > 1 and "$(" not in words[1]:
            target = posixpath.join(WORKSPACE, self.folder, unquote(words[1]))
            self.folder = posixpath.relpath(target, WORKSPACE)
        elif words[0] == "echo" and "GITHUB_ENV" in words[-1] and (match := _ASSIGNMENT.fullmatch(unquote(words[1]))):
            self.exported[match[1]] = UNKNOWN if re.search(r"\$\(|`", match[2]) else match[2]
        else:
            yield Command(words, self.folder, {**self.env, **assigned})

    def _fill(self, word: str) -> list[str]:
        spend(10 * len(self.env), items=1 + len(self.arguments))
        spend_on_matching(word)
        if unquote(word) in ("$@", "$*", "${@}"):
            return list(map(counted_text, self.arguments))
        known = {**self.env, **{str(number): unquote(value) for number, value in enumerate(self.arguments, 1)}}
        known |= {"PWD": posixpath.normpath(WORKSPACE / self.folder), "GITHUB_WORKSPACE": str(WORKSPACE)}

        def value(match: re.Match[str]) -> str:
            name = match["braced"] or match["bare"]
            if not name or (name not in known and _SET_BY_THE_BENCH.fullmatch(name)):
                return match[0]
            text = known.get(name) or match["default"] or ("" if name in known or not name[0].isalpha() else None)
            spend(10 * len(text or ""))
            # What is left to the shell is either unset or one of the bench's own, such as $DATABASE_URL.
            return match[0] if text is None or re.search(r"""['"`$\\;&|<>()\n]""", text) else text

        filled = _VARIABLE.sub(value, word.replace("$(pwd)", "$PWD").replace("[@]}", "}"))
        return [filled] if re.search(r"""['"=]""", word) else filled.split()


@dataclass
class _Block:
    closer: str
    active: bool
    settled: bool


def unquote(word: str) -> str:
    if not re.search(r"""['"\\\s]""", word):
        return word
    spend_on_matching(word)
    with suppress(ValueError):
        return " ".join(shlex.split(word))
    return word


def _simple_commands(script: str) -> Iterator[tuple[str, list[str]]]:
    """Each command's words, after the operator that came before it."""
    before = ""
    words: list[str] = []
    for token in _TOKEN.finditer(script.replace("\\\n", " ") + "\n"):
        if token["end"]:
            if words or before in ("(", ")"):
                yield before, words
            if words or token[0] != "\n" or before in ("(", ")"):
                before = token[0]
            words = []
        elif not token["comment"]:
            words.append(token[0])


def _enter_and_leave(blocks: list[_Block], words: list[str]) -> list[str]:
    """Follow `if` and the first turn of `for`, and pass over other blocks. Returns the command that is left."""
    while words and words[0] in ("then", "do", "else"):
        if words[0] == "else" and blocks:
            blocks[-1].active = not blocks[-1].settled
        words = words[1:]
    first = words[0] if words else ""
    if first == "for" and len(words) > 3:
        blocks.append(_Block("done", active=True, settled=True))
        return [f"{words[1]}={words[3]}"]
    if first in _BLOCKS or first == "function":
        taken = first == "if" and _holds(words[1:])
        blocks.append(_Block(_BLOCKS.get(first, "}"), taken, taken))
    elif first == "elif" and blocks:
        blocks[-1].active = not blocks[-1].settled and _holds(words[1:])
        blocks[-1].settled |= blocks[-1].active
    elif blocks and first == blocks[-1].closer:
        blocks.pop()
    else:
        return words
    return []


def _holds(condition: Sequence[str]) -> bool:
    """A comparison of two texts is worked out. Any other condition counts as true."""
    parts = [unquote(word) for word in condition if word not in ("[", "]", "[[", "]]", "test")]
    if len(parts) == 3 and parts[1] in ("=", "==", "!="):
        return (parts[0] == parts[2]) == (parts[1] != "!=")
    if len(parts) == 2 and parts[0] in ("-z", "-n"):
        return (not parts[1] or parts[1].startswith("$")) == (parts[0] == "-z")
    return True
