"""The versions to which a CI job pins uv, Poetry and their kin. A lock file often suits only that version."""

import re
from collections.abc import Iterator

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from harness.languages.python.installers import INSTALLERS
from harness.project.ci.commands import JobCommands

_NAME = f"({'|'.join(INSTALLERS)})"
_AS_WORD = re.compile(rf"\b{_NAME}\b")
_REQUIREMENT = re.compile(rf"{_NAME}(?:\[[\w,]*\])? ?(?:@|(?=[=<>~!]))(.+)")
# An installation script, which takes the version as an option, as a variable or in its address.
_SCRIPT = re.compile(r"(?:curl|wget|python) .*install")
_SCRIPTS_VERSION = re.compile(r"(?:--version[ =]|_VERSION=|/uv/)(\d[\d.]*)")


def installer_pins(job: JobCommands) -> dict[str, str]:
    """A specifier, such as "==1.8.3", by the installer's name. The last one that is named wins."""
    return {name: pin for name, version in _named_versions(job) if (pin := _specifier(version))}


def _named_versions(job: JobCommands) -> Iterator[tuple[str, str]]:
    for action in job.job.actions:
        if named := _AS_WORD.search(action.name.partition("/")[2]):
            yield named[1], action.inputs.get(f"{named[1]}-version") or action.inputs.get("version", "")
    for command in (*job.installs, *job.others):
        if "install" in command.values[:4]:
            yield from ((match[1], match[2]) for match in map(_REQUIREMENT.fullmatch, command.values) if match)
        elif _SCRIPT.match(text := " ".join(command.values)) and (named := _AS_WORD.search(text)):
            given = _SCRIPTS_VERSION.search(text)
            yield named[1], given[1] if given else command.env.get(f"{named[1].upper()}_VERSION", "")


def _specifier(version: str) -> str | None:
    """None for "latest", and for what only a real run knows."""
    if plain := re.fullmatch(r"v?(\d+(?:\.\d+)*)(?:\.[x*])?", version.strip()):
        return f"=={plain[1]}" + ("" if plain[1].count(".") >= 2 else ".*")
    try:
        allowed = SpecifierSet(version)
    except InvalidSpecifier:
        return None
    # `===` takes any text.
    return str(allowed) if allowed and "===" not in version else None
