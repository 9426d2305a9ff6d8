"""What tox would install, set and run for one of its environments, so that it can be done without tox."""

import itertools
import math
import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness.project.effort import counted_text, spend
from harness.project.environment import WORKSPACE
from harness.project.files import Files, items, parse_ini, table

_CONDITION = re.compile(r"([\w{},!.-]+):\s+(.*)", re.DOTALL)
_SUBSTITUTION = re.compile(r"\{([^{}]*)\}")
NOT_FOR_TESTS = re.compile(r"lint|docs?\b|flake|mypy|typ(?:e|ing)|style|format|black|isort|ruff|qa|check|pack|report")
_MOST_NESTING = 6


@dataclass(frozen=True)
class Tox:
    sections: Mapping[str, Mapping[str, str]]
    folder: str

    @classmethod
    def read(cls, files: Files, folder: str) -> "Tox":
        parser = files.ini(posixpath.join(folder, "tox.ini"))
        if not parser.sections():
            parser = files.ini(posixpath.join(folder, "setup.cfg"))
        in_toml = table(files.toml(posixpath.join(folder, "pyproject.toml")), "tool", "tox")
        if legacy := in_toml.get("legacy_tox_ini"):
            parser = parse_ini(str(legacy))
        sections = {name.removeprefix("tox:"): _plain_keys(parser[name]) for name in parser.sections()}
        if native := (in_toml if "env_run_base" in in_toml else files.toml(posixpath.join(folder, "tox.toml"))):
            sections = {"tox": _from_toml(native), "testenv": _from_toml(table(native, "env_run_base"))}
            sections |= {f"testenv:{name}": _from_toml(table(spec)) for name, spec in table(native, "env").items()}
        return cls(sections, folder)

    def choose(self, named: Sequence[str], python: str | None, hints: str) -> str:
        """The environment that suits our engines and Python best. `hints` are the job's matrix values."""
        listed = self.sections.get("tox", {}).get("envlist", "")
        names = [name for entry in named or [listed] for name in _expand_list(entry)] or ["py"]
        digits = (python or "").replace(".", "")
        wanted = set(re.findall(r"[a-z]+|\d+", hints.lower().replace(".", "")))

        def merit(name: str) -> tuple[bool, bool, bool, bool, int]:
            plain = name.replace(".", "")
            return (
                not NOT_FOR_TESTS.search(name),
                bool(re.search(r"postg|psql|psycopg|\bpg|clickhouse", name)),
                f"py{digits}" in plain or not re.search(r"py\d", plain),
                not re.search("main|master|dev|pre|pypy", name),
                len(wanted.intersection(re.findall(r"[a-z]+|\d+", plain))),
            )

        return max(reversed(names), key=merit)

    def script(self, name: str, arguments: Sequence[str], env: Mapping[str, str]) -> str:
        """The environment's work as a shell script."""
        settings = _Settings(self, name, " ".join(arguments), {**env, "TOX_ENV_NAME": name})
        lines = []
        for key, _, value in (line.partition("=") for line in settings.lines("setenv")):
            if key.strip().isidentifier():
                lines.append(f"export {key.strip()}={shlex.quote(value.strip())}")
                settings.env[key.strip()] = value.strip()
        extras = [extra.strip() for line in settings.lines("extras") for extra in line.split(",")]
        packages = [_pip_argument(line) for line in settings.lines("deps")]
        packages += [f"--group {group}" for group in settings.lines("dependencygroups")]
        skipped = [*settings.lines("skipinstall"), self.sections.get("tox", {}).get("skipsdist", "")]
        if "true" not in map(str.lower, skipped) or "true" in map(str.lower, settings.lines("usedevelop")):
            packages.append("-e " + shlex.quote(f".[{','.join(extras)}]" if extras else "."))
        if packages:
            lines.append(f"pip install {' '.join(packages)}")
        lines += [f"cd {shlex.quote(folder)}" for folder in settings.lines("changedir")]
        return "\n".join(
            [*lines, *(line.lstrip("-! ") for key in ("commandspre", "commands") for line in settings.lines(key))]
        )


@dataclass(frozen=True)
class _Settings:
    tox: Tox
    name: str
    arguments: str
    env: dict[str, str]

    def lines(self, key: str) -> list[str]:
        own = (spec for title, spec in self.tox.sections.items() if f"testenv:{self.name}" in _expand(title))
        section = next((spec for spec in own if key in spec), self.tox.sections.get("testenv", {}))
        return [line for line in self._resolve(section.get(key, ""), 0).splitlines() if line.strip()]

    def _resolve(self, text: str, depth: int) -> str:
        lines = []
        spend(len(text), items=1 + text.count("\n"))
        for line in re.sub(r"\\\n\s*", " ", text).splitlines():
            line = re.sub(r"(?:^|\s)#.*", "", line).strip()
            if conditional := _CONDITION.fullmatch(line):
                if not self._applies(conditional[1]):
                    continue
                line = conditional[2]
            for _ in range(_MOST_NESTING - depth):
                line = _SUBSTITUTION.sub(lambda match: counted_text(self._substitute(match, depth)), line)
            spend(line.count(" []") * len(self.arguments), items=0)
            lines.append(line.replace(" []", f" {self.arguments}"))
        return "\n".join(lines)

    def _applies(self, condition: str) -> bool:
        factors = set(self.name.split("-"))
        options = (option.split("-") for option in _expand_list(condition))
        return any(all((part.lstrip("!") in factors) != part.startswith("!") for part in each) for each in options)

    def _substitute(self, match: re.Match[str], depth: int) -> str:
        name, _, rest = match[1].partition(":")
        if reference := re.fullmatch(r"\[(.+)\](\w+)", match[1]):
            return self._resolve(self.tox.sections.get(reference[1], {}).get(_plain(reference[2]), ""), depth + 1)
        if name == "env":
            variable, _, default = rest.partition(":")
            return self.env.get(variable, default)
        root = posixpath.normpath(WORKSPACE / self.tox.folder)
        known = {"posargs": self.arguments or rest, "toxinidir": root, "toxroot": root, "envname": self.name, "/": "/"}
        known |= {"envpython": "python", "envbindir": ".venv/bin", "tty": ""}
        return known.get(_plain(name), "/tmp" if name.endswith("dir") else match[0])


def _plain(key: str) -> str:
    """tox 4 spells with underscores what tox 3 spelled without."""
    return key.replace("_", "")


def _plain_keys(section: Mapping[str, str]) -> dict[str, str]:
    return {_plain(key): value for key, value in section.items()}


def _from_toml(spec: Mapping[str, object]) -> dict[str, str]:
    def line(entry: object) -> str:
        if isinstance(entry, list):
            return " ".join(shlex.quote(word) if isinstance(word, str) else line(word) for word in entry)
        if table(entry).get("replace") == "posargs":
            return f"{{posargs:{line(items(table(entry).get('default')))}}}"
        return "" if isinstance(entry, dict) else str(entry)

    return {
        _plain(key): "\n".join(f"{k}={line(v)}" for k, v in value.items())
        if isinstance(value, dict)
        else "\n".join(map(line, items(value)))
        for key, value in spec.items()
    }


def _pip_argument(line: str) -> str:
    return line if line.startswith("-") else shlex.quote(line)


def _expand_list(text: str) -> list[str]:
    entries = re.findall(r"(?:\{[^{}]*\}|[^\s,{])+", re.sub(r"#.*", "", text))
    return [name for entry in entries for name in _expand(entry)]


def _expand(pattern: str) -> list[str]:
    """The names that a pattern stands for: py{311,312}-pg gives py311-pg and py312-pg."""
    pattern = re.sub(r"(?<=[{,])(\d{1,3})-(\d{1,3})(?=[,}])", _spell_out, pattern)
    parts = [part.split(",") if number % 2 else [part] for number, part in enumerate(re.split(r"[{}]", pattern))]
    choices = itertools.islice(itertools.product(*parts), 1000)
    spend(len(pattern) * min(math.prod(map(len, parts)), 1000), items=0)
    return [counted_text("".join(map(str.strip, choice))) for choice in choices]


def _spell_out(numbers: re.Match[str]) -> str:
    return counted_text(",".join(map(str, range(int(numbers[1]), int(numbers[2]) + 1))))
