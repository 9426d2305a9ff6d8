"""Follows a command into the scripts, Makefile targets and tox environments behind it, down to plain commands."""

import itertools
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from harness.project.ci.expressions import UNKNOWN
from harness.project.ci.shell import Command, ShellReader, unquote
from harness.project.ci.tox import Tox
from harness.project.effort import counted_text, spend
from harness.project.files import Files

_MOST_NESTING = 6
_ENVIRONMENT_FOLDER = re.compile(r"^\S*(?:env[\w.-]*|VIRTUAL_ENV\}?|\.local)/bin/")
_MAKE_VARIABLE = re.compile(r"(?<!\$)\$[({](\w+)[)}]")
_MAKE_FUNCTION = re.compile(r"(?<!\$)\$\([\w-]+\s[^()]*\)")
_UV_SELECTORS = ("--extra", "--group", "--only-group", "--no-group", "--package")
_UV_VALUED = (*_UV_SELECTORS, "--with", "--with-requirements", "--python", "-p", "--env-file", "--from", "--project")
_COVERAGE_VALUED = ("--source", "--rcfile", "--omit", "--include", "--data-file", "--concurrency", "--context")


@dataclass(frozen=True)
class Unfolder:
    files: Files
    python: str | None
    hints: str = ""
    """The job's matrix values, by which tox's plug-ins for CI choose an environment."""

    def script(self, shell: ShellReader, text: str, depth: int = 0) -> Iterator[Command]:
        if depth < _MOST_NESTING:
            for command in shell.read(self.files.parse_shell(text)):
                if command.words[0] in (".", "source") and len(command.words) > 1:
                    yield from self.script(shell, self._text(command, command.values[1]), depth + 1)
                else:
                    yield from self._command(command, depth)

    def _command(self, command: Command, depth: int) -> Iterator[Command]:
        if not command.words:
            return
        program = _ENVIRONMENT_FOLDER.sub("", command.values[0])
        program = re.sub(r"^(python|pip)3(?:\.\d+)?$", r"\1", program).replace("py.test", "pytest")
        command = command.with_words(program if program != command.values[0] else command.words[0], *command.words[1:])
        rest = command.words[1:]
        if (inner := _unwrapped(program, rest)) is not None:
            if program == "uv" and rest[0] == "run" and not _is_tool(inner):
                yield from _installs_for_uv_run(command, rest[1 : len(rest) - len(inner)])
            yield from self._again(command, " ".join(inner), depth)
        elif program == "tox":
            yield from self._tox(command, depth)
        elif program == "make":
            yield from self._make(command, depth)
        elif program in ("bash", "sh") and "-c" in rest[:-1]:
            yield from self._again(command, unquote(rest[rest.index("-c") + 1]), depth)
        elif program in ("bash", "sh") and (given := _after_options(rest))[:1] == ("<<<",):
            yield from self._again(command, unquote("".join(given[1:2])), depth)
        elif script := self._shell_script(command, program):
            yield from self.script(_shell_for(command, script[1]), script[0], depth + 1)
        else:
            yield command

    def _again(self, command: Command, text: str, depth: int) -> Iterator[Command]:
        return self.script(_shell_for(command), text, depth + 1)

    def _text(self, command: Command, path: str) -> str:
        return counted_text(self.files.text(posixpath.join(command.folder, path).replace("/workspace/", "")))

    def _shell_script(self, command: Command, program: str) -> tuple[str, Sequence[str]] | None:
        """The text and arguments of a script in the repository."""
        words = _after_options(command.words[1:]) if program in ("bash", "sh") else command.words
        text = self._text(command, unquote(words[0])) if words else ""
        is_shell = program in ("bash", "sh") or ("/" in program and re.match(r"#!.*\b(?:ba)?sh\b", text))
        return (text, words[1:]) if text and is_shell else None

    def _tox(self, command: Command, depth: int) -> Iterator[Command]:
        words = [*command.words[1:], "--"]
        options, arguments = map(unquote, words[: words.index("--")]), words[words.index("--") + 1 : -1]
        typed = " ".join(options)
        if "--notest" in typed:
            return
        named = re.findall(r"(?:^|\s)-e\s*=?(\S+)", typed) or command.env.get("TOXENV", "").split()
        named = [name for name in named if UNKNOWN not in name and "$" not in name]
        tox = Tox.read(self.files, command.folder)
        name = tox.choose(named, self.python, f"{self.hints} {typed}")
        if "py" in name.split("-") and self.python:
            name += f"-py{self.python.replace('.', '')}"
        yield from self._again(command, tox.script(name, arguments, command.env), depth)

    def _make(self, command: Command, depth: int) -> Iterator[Command]:
        values = command.values[1:]
        if "-C" in values[:-1]:
            folder = values.pop(values.index("-C") + 1)
            command = replace(command, folder=posixpath.normpath(posixpath.join(command.folder, folder)))
        text = self._text(command, "Makefile").replace("\\\n", " ")
        variables = dict(re.findall(r"(?m)^(?:export\s+)?(\w+)\s*[:?]?=[ \t]*(.*)", text)) | {"MAKE": "make"}
        variables |= {**command.env, **dict(value.split("=", 1) for value in values if "=" in value)}
        for target in (value for value in values if "=" not in value and not value.startswith("-")):
            spend(len(text))
            rule = re.search(rf"(?m)^{re.escape(target)}\s*:(?!=)([^\n#]*).*\n((?:(?:\t.*|#.*)?\n)*)", text + "\n")
            lines = [f"make {rule[1]}", *rule[2].splitlines()] if rule else []
            for line in lines:
                for _ in range(_MOST_NESTING):
                    line = _MAKE_VARIABLE.sub(lambda match: counted_text(variables.get(match[1], "")), line)
                    line = _MAKE_FUNCTION.sub(UNKNOWN, line)
                yield from self._again(command, line.lstrip("\t @-").replace("$$", "$"), depth)


def _shell_for(command: Command, arguments: Sequence[str] = ()) -> ShellReader:
    return ShellReader(command.folder, dict(command.env), arguments, in_condition=command.is_condition)


def _unwrapped(program: str, rest: Sequence[str]) -> Sequence[str] | None:
    """The command that a wrapper runs, or None if this is no wrapper."""
    first = rest[0] if rest else ""
    if program in ("sudo", "time", "exec", "xvfb-run", "nice", "uvx"):
        return _after_options(rest, ("-u", "-n", "-iu", *_UV_VALUED))
    if program == "command" and not first.startswith("-"):
        return rest
    if program == "timeout":
        return _after_options(rest)[1:]
    if program in ("uv", "poetry", "pipenv", "pdm", "pipx") and first == "run":
        inner = _after_options(rest[1:], _UV_VALUED)
        is_module = "-m" in rest[: len(rest) - len(inner)]
        return (
            ["python", "-m", *inner]
            if is_module
            else ["python", *inner]
            if inner and inner[0].endswith(".py")
            else inner
        )
    if program == "uv" and list(rest[:2]) == ["tool", "run"]:
        return _after_options(rest[2:], _UV_VALUED)
    if program == "coverage" and first == "run":
        inner = _after_options(rest[1:], _COVERAGE_VALUED)
        return ["python", *(["-m"] if "-m" in rest[: len(rest) - len(inner)] else []), *inner]
    if program == "python" and "-m" in rest[:-1] and (module := rest[rest.index("-m") + 1 :])[0] in (
        "coverage", "tox", "uv", "poetry", "pipenv", "pdm",
    ):  # fmt: skip
        return module if "pytest" not in rest[: rest.index("-m")] else None
    return None


def _is_tool(words: Sequence[str]) -> bool:
    return bool(words) and words[0] in ("tox", "nox")


def _installs_for_uv_run(command: Command, options: Sequence[str]) -> Iterator[Command]:
    """`uv run` first brings the environment up to date."""
    words = [part for option in options for part in (option.split("=", 1) if option.startswith("--") else [option])]
    pairs = list(itertools.pairwise(words))
    if "--no-sync" not in words and "--no-project" not in words and "UV_NO_SYNC" not in command.env:
        selectors = [word for pair in pairs if pair[0] in _UV_SELECTORS for word in pair]
        selectors += [word for word in words if word.startswith("--all-")]
        yield command.with_words("uv", "sync", "--inexact", *selectors)
    for option, value in pairs:
        if option in ("--with", "--with-requirements"):
            yield command.with_words("uv", "pip", "install", *(["-r"] if option != "--with" else []), value)


def _after_options(words: Sequence[str], valued: Sequence[str] = ()) -> Sequence[str]:
    while words and words[0].startswith("-"):
        spend(len(words), items=0)
        words = words[2 if words[0] in valued else 1 :]
    return words
