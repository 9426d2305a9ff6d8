"""What uv, Poetry, coverage, tox and their kin run on a command's behalf."""

import itertools
import re
from collections.abc import Iterator, Sequence

from harness.languages.python.hatch import hatch_script
from harness.languages.python.nox import nox_script
from harness.languages.python.tox import Tox
from harness.project.ci.commands import JobCommands
from harness.project.ci.expressions import UNKNOWN, as_text
from harness.project.ci.shell import Command, unquote
from harness.project.ci.unfold import after_options
from harness.project.files import Files

_ENVIRONMENT_FOLDER = re.compile(rf"^\S*(?:env[\w.-]*|VIRTUAL_ENV\}}?|\.local)/bin/|^{UNKNOWN}(?:/bin)?/(?=[\w.-]+$)")
_UV_SELECTORS = ("--extra", "--group", "--only-group", "--no-group", "--package")
_UV_VALUED = (*_UV_SELECTORS, "--with", "--with-requirements", "--python", "-p", "--env-file", "--from", "--project")
_COVERAGE_VALUED = ("--source", "--rcfile", "--omit", "--include", "--data-file", "--concurrency", "--context")
_FOLDER_OPTIONS = {"uv": ("--directory",), "poetry": ("--directory", "-C")}
_WRAPPING_MODULES = ("coverage", "tox", "nox", "hatch", "uv", "poetry", "pipenv", "pdm")


def program_name(word: str) -> str:
    program = _ENVIRONMENT_FOLDER.sub("", word)
    return re.sub(r"^(python|pip)3(?:\.\d+)?$", r"\1", program).replace("py.test", "pytest")


def unwrap(command: Command, files: Files, job: JobCommands) -> list[Command | str] | None:
    program, rest = command.values[0], command.words[1:]
    if program == "tox":
        return [_tox_script(command, files, job)]
    # The command itself stays, so that a job whose tests we cannot make out still counts as one that runs some.
    if program == "nox":
        return [nox_script(command, files, job.version), command]
    if program == "hatch":
        return [hatch_script(command, files), command]
    if program.startswith("pip-sync"):
        named = [word for word in rest if re.search(r"\.(?:txt|in)\W?$", word)] or ["requirements.txt"]
        return [command.with_words("pip", "install", *(part for word in named for part in ("-r", word)))]
    if program in _FOLDER_OPTIONS and (moved := _in_its_folder(program, rest)):
        return [moved]
    if (inner := _inner_command(program, rest)) is None:
        return None
    syncs = program == "uv" and rest[0] == "run" and not (inner and inner[0] in ("tox", "nox", "hatch"))
    return [*(_installs_for_uv_run(command, rest[1 : len(rest) - len(inner)]) if syncs else ()), " ".join(inner)]


def _in_its_folder(program: str, rest: Sequence[str]) -> str | None:
    """A script that does with `cd` what the command does with an option."""
    for at, (option, sign, value) in enumerate(word.partition("=") for word in rest):
        if option in _FOLDER_OPTIONS[program] and (folder := value or "".join(rest[at + 1 : at + 2])):
            return " ".join([f"cd {folder} && {program}", *rest[:at], *rest[at + (1 if sign else 2) :]])
    return None


def _inner_command(program: str, rest: Sequence[str]) -> Sequence[str] | None:
    match [program, *rest]:
        case ["uvx", *words] | ["uv", "tool", "run", *words]:
            return after_options(words, _UV_VALUED)
        case ["uv" | "poetry" | "pipenv" | "pdm" | "pipx" | "coverage", "run", *words]:
            inner = after_options(words, _COVERAGE_VALUED if program == "coverage" else _UV_VALUED)
            if {"-m", "--module"} & {*words[: len(words) - len(inner)]}:
                return ["python", "-m", *inner]
            return ["python", *inner] if program == "coverage" or (inner and inner[0].endswith(".py")) else inner
        case ["python", *words] if "-m" in words[:-1]:
            before, module = words[: words.index("-m")], words[words.index("-m") + 1 :]
            return module if module[0] in _WRAPPING_MODULES and "pytest" not in before else None
    return None


def _tox_script(command: Command, files: Files, job: JobCommands) -> str:
    words = [*command.words[1:], "--"]
    options, arguments = map(unquote, words[: words.index("--")]), words[words.index("--") + 1 : -1]
    typed = " ".join(options)
    if "--notest" in typed:
        return ""
    named = re.findall(r"(?:^|\s)-e\s*=?(\S+)", typed) or command.env.get("TOXENV", "").split()
    named = [name for name in named if UNKNOWN not in name and "$" not in name]
    tox = Tox.read(files, command.folder)
    # tox's plug-ins for CI choose an environment by the matrix.
    name = tox.choose(named, job.version, " ".join([*map(as_text, job.job.matrix.values()), typed]))
    if "py" in name.split("-") and job.version:
        name += f"-py{job.version.replace('.', '')}"
    return tox.script(name, arguments, command.env)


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
