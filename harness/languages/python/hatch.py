"""What Hatch would install, set and run for `hatch run` or `hatch test`, so that it can be done without Hatch."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from harness.project.ci.expressions import UNKNOWN
from harness.project.ci.shell import Command, unquote
from harness.project.ci.unfold import after_options
from harness.project.effort import counted_text
from harness.project.environment import WORKSPACE
from harness.project.files import Files, items, table

# What `hatch test` has unless the project says otherwise, less the plug-ins that only its options switch on.
_TEST_ENVIRONMENT = {"dependencies": ["pytest", "pytest-mock"], "scripts": {"run": "pytest {args}"}}
_TEST_VALUED = ("-py", "--python", "-i", "--include", "-x", "--exclude", "--retries", "--retry-delay")
_TEST_OPTION = re.compile(r"-[rpcas]|--(?:randomize|parallel|cover|cover-quiet|all|show|python=.*)")
_FIELD = re.compile(r"(?<!\$)\{(args|root|env|matrix|verbosity|/)(?::([^{}]*))?\}")
_MOST_NESTING = 6


def hatch_script(command: Command, files: Files) -> str:
    in_pyproject = table(files.toml(posixpath.join(command.folder, "pyproject.toml")), "tool", "hatch", "envs")
    environments = table(files.toml(posixpath.join(command.folder, "hatch.toml")), "envs") or in_pyproject
    words = list(command.words[1:])
    chosen = (unquote(word) for before, word in zip(["", *words], words, strict=False) if before in ("-e", "--env"))
    name = next(chosen, command.env.get("HATCH_ENV", "default"))
    match list(after_options(words, ("-e", "--env"))):
        case ["test", *rest]:
            spec = _merged(_TEST_ENVIRONMENT, table(environments, "hatch-test"))
            pairs = zip(["", *rest], rest, strict=False)
            own = [
                word for before, word in pairs if not ({before, word} & {*_TEST_VALUED} or _TEST_OPTION.fullmatch(word))
            ]
            given = [*items(spec.get("extra-args")), *(own or items(spec.get("default-args", "tests")))]
            typed = " ".join(["run", *map(str, given)])
        case ["run", *rest] | ["env", "run", *rest]:
            # `+py=3.12` and `-py=3.9` choose among an environment's matrix.
            rest = list(after_options([word for word in rest if not word.startswith("+")], ("-e", "--env")))
            prefix, _, script = unquote("".join(rest[:1])).rpartition(":")
            spec = _inherited(environments, (prefix or name).partition(".")[0])
            typed = " ".join([script, *rest[1:]])
        case _:
            return ""
    root = posixpath.normpath(WORKSPACE / command.folder)
    env = {key: _filled(str(value), "", command.env, root) for key, value in table(spec, "env-vars").items()}
    exports = [f"export {key}={shlex.quote(value)}" for key, value in env.items() if key.isidentifier()]
    commands = _expanded(typed, table(spec, "scripts"), {**command.env, **env}, root, 0)
    return "\n".join([*exports, *_install(spec, command.env, root), *(f"({each}\n)" for each in commands if each)])


def _inherited(environments: Mapping[str, Any], name: str, depth: int = 0) -> dict[str, Any]:
    own = table(environments, name)
    template = str(own.get("template", "default"))
    if template == name or own.get("detached") or depth >= _MOST_NESTING:
        return own
    return _merged(_inherited(environments, template, depth + 1), own)


def _merged(template: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    return {**template, **own, "scripts": table(template, "scripts") | table(own, "scripts")}


def _install(spec: Mapping[str, Any], env: Mapping[str, str], root: str) -> Iterator[str]:
    declared = [*items(spec.get("dependencies")), *items(spec.get("extra-dependencies"))]
    words = [_filled(str(each), "", env, root) for each in declared]
    words += [word for group in items(spec.get("dependency-groups")) for word in ("--group", str(group))]
    if not (spec.get("skip-install") or spec.get("detached")):
        features = ",".join(map(str, items(spec.get("features"))))
        words += ["-e", f".[{features}]" if features else "."]
    if words:
        yield shlex.join(["uv", "pip", "install", *words])


def _expanded(typed: str, scripts: Mapping[str, Any], env: Mapping[str, str], root: str, depth: int) -> Iterator[str]:
    """A command that starts with a script's name stands for that script's commands."""
    name, _, arguments = counted_text(typed).removeprefix("- ").partition(" ")
    if name not in scripts or depth >= _MOST_NESTING:
        yield f"{name} {arguments}".strip()
        return
    others = {key: value for key, value in scripts.items() if key != name}
    for line in map(str, items(scripts[name])):
        yield from _expanded(_filled(line, arguments, env, root), others, env, root, depth + 1)


def _filled(text: str, arguments: str, env: Mapping[str, str], root: str) -> str:
    def value(field: re.Match[str]) -> str:
        variable, _, default = (rest := field[2] or "").partition(":")
        known = {"args": arguments or rest, "env": env.get(variable, default), "verbosity": "", "/": "/"}
        return counted_text((known | {"root": f"file://{root}" if rest == "uri" else root}).get(field[1], UNKNOWN))

    return _FIELD.sub(value, text)
