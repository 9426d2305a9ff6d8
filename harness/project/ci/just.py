"""What `just` would run for a recipe of a justfile, as a shell script."""

import posixpath
import re
import shlex
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from harness.project.ci.expressions import UNKNOWN
from harness.project.ci.shell import Command, unquote
from harness.project.dotenv import dotenv_at
from harness.project.effort import counted_text, spend
from harness.project.environment import WORKSPACE
from harness.project.files import Files

_STRING = r""""[^"\n]*"|'[^'\n]*'"""
_ASSIGNMENT = re.compile(r"(?m)^(export |alias |set )?([\w-]+)[ \t]*:=(.*)")
_HEADER = re.compile(rf"""@?([\w-]++)((?>(?:{_STRING}|[^:"'])*)):(?!=)([^#]*)""")
_PARAMETER = re.compile(rf"([+*]?)(\$?)([\w-]+)(?:=({_STRING}|\S+))?")
_TERM = re.compile(rf"{_STRING}|#.*|[\w-]+(?:\([^()]*\))?|\S")
_ELSEWHERE = re.compile(r"\[(?:windows|macos)\]")
_MOST_NESTING = 6


@dataclass(frozen=True)
class _Recipe:
    parameters: str
    dependencies: str
    folder: str
    lines: list[str] = field(default_factory=list)


def just_script(command: Command, files: Files) -> str:
    paths = (posixpath.join(command.folder, name) for name in ("justfile", "Justfile", ".justfile"))
    text = counted_text(files.text(next(filter(files.has, paths), "justfile"))).replace("\\\n", " ")
    words = list(command.words[1:])
    overrides = {}
    while words and (words[0].startswith("-") or "=" in words[0]):
        name, _, value = unquote(words.pop(0)).partition("=")
        overrides[name] = value
    env = dotenv_at(files, posixpath.join(command.folder, ".env")) if re.search(r"(?m)^set dotenv-load", text) else {}
    justfile = _Justfile(_recipes(text), {**env, **command.env}, posixpath.normpath(WORKSPACE / command.folder))
    exported = dict(justfile.env) if env else {}
    for kind, name, expression in _ASSIGNMENT.findall(text):
        if kind == "alias " and expression.strip() in justfile.recipes:
            justfile.recipes[name] = justfile.recipes[expression.strip()]
        elif kind != "set ":
            justfile.variables[name] = overrides.get(name) or justfile.value(expression, justfile.variables)
            exported |= {name: justfile.variables[name]} if kind or re.search(r"(?m)^set export", text) else {}
    lines = list(_exports(exported))
    words = words or list(justfile.recipes)[:1]
    while words and (recipe := justfile.recipes.get(words[0])):
        parameters = _PARAMETER.findall(recipe.parameters)
        count = len(words) if any(variadic for variadic, *_ in parameters) else len(parameters)
        lines += justfile.run(recipe, words[1 : count + 1], 0)
        words = words[count + 1 :]
    return "\n".join(lines)


def _recipes(text: str) -> dict[str, _Recipe]:
    recipes: dict[str, _Recipe] = {}
    body: list[str] = []
    attributes = ""
    for line in text.splitlines():
        spend()
        if line[:1] in ("", " ", "\t"):
            body.append(line)
        elif line.startswith("["):
            attributes += line
        elif header := _HEADER.match(line):
            folder = re.search(rf"working-directory[:(] ?({_STRING})", attributes)
            recipe = _Recipe(header[2], header[3], folder[1] if folder else ".")
            if not _ELSEWHERE.search(attributes) or "linux" in attributes:
                recipes[header[1]] = recipe
            body, attributes = recipe.lines, ""
        elif not line.startswith("#"):
            body, attributes = [], ""
    return recipes


@dataclass(frozen=True)
class _Justfile:
    recipes: dict[str, _Recipe]
    env: Mapping[str, str]
    root: str
    variables: dict[str, str] = field(default_factory=dict)

    def run(self, recipe: _Recipe, arguments: Sequence[str], depth: int) -> Iterator[str]:
        names = dict(self.variables)
        exported: dict[str, str] = {}
        spend(len(names) + len(recipe.parameters) + len(recipe.dependencies))
        for at, (variadic, exports, name, default) in enumerate(_PARAMETER.findall(recipe.parameters)):
            given = arguments[at : None if variadic else at + 1]
            names[name] = " ".join(map(unquote, given)) if given else self.value(default, names)
            exported |= {name: names[name]} if exports else {}
        before, _, after = recipe.dependencies.partition("&&")
        yield from self._dependencies(before, names, depth)
        body = counted_text(textwrap.dedent("\n".join(recipe.lines)).strip())
        body = re.sub(r"\{\{([^{}]*)\}\}", lambda match: self.value(match[1], names), body)
        # Each line has a shell of its own, unless the recipe is a script.
        scripts = [line.lstrip("@-") for line in body.splitlines() if line.strip() and line.lstrip("@ ")[:1] != "#"]
        if body.startswith("#!"):
            scripts = [body] if re.match(r"#!.*\b(?:ba|z)?sh\b", body) else []
        for script in scripts:
            yield "\n".join(["(", f"cd {recipe.folder}", *_exports(exported), script, ")"])
        yield from self._dependencies(after, names, depth)

    def _dependencies(self, text: str, names: Mapping[str, str], depth: int) -> Iterator[str]:
        for call in re.findall(r"\([^()]*\)|[\w-]+", text) if depth < _MOST_NESTING else ():
            name, *arguments = _TERM.findall(call.strip("()")) or [""]
            if name in self.recipes:
                values = [shlex.quote(self.value(each, names)) for each in arguments]
                yield from self.run(self.recipes[name], values, depth + 1)

    def value(self, expression: str, names: Mapping[str, str]) -> str:
        """Texts, variables and the commonest functions, joined by `+` or `/`. Only a real run knows any other."""
        parts = [self._term(term, names) for term in _TERM.findall(counted_text(expression))]
        return UNKNOWN if UNKNOWN in parts else counted_text("".join(parts))

    def _term(self, term: str, names: Mapping[str, str]) -> str:
        if re.fullmatch(_STRING, term):
            return term[1:-1]
        if term.startswith(("env(", "env_var")) and (texts := [each[1:-1] for each in re.findall(_STRING, term)]):
            return self.env.get(texts[0], texts[1] if len(texts) > 1 else UNKNOWN)
        known = {"+": "", "/": "/", "just_executable()": "just", "justfile_directory()": self.root}
        return "" if term.startswith("#") else counted_text(known.get(term, names.get(term, UNKNOWN)))


def _exports(env: Mapping[str, str]) -> Iterator[str]:
    return (f"export {name}={shlex.quote(value)}" for name, value in env.items() if name.isidentifier())
