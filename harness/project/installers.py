"""What pip, uv and their kin need inside the sandbox in order to install as they would outside."""

import configparser
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from uv import find_uv_bin

from harness.workspace.sandbox import Mount

_PASSED_ON = re.compile(
    r"PIP_(?!REQUIRE_V|USER$|TARGET|PREFIX|CACHE_DIR|CONFIG_FILE|PYTHON)\w+"
    r"|UV_(?:\w*INDEX\w*|FIND_LINKS|NATIVE_TLS|HTTP_TIMEOUT|INSECURE_HOST|OFFLINE)|POETRY_HTTP_BASIC_\w+"
    r"|(?i:(?:https?|all|no)_proxy)|SSL_CERT_(?:FILE|DIR)|(?:REQUESTS|CURL)_CA_BUNDLE"
)
_UV_TOOLS = {"uvx": "", "poetry": "--with poetry-plugin-export poetry", "pipenv": "pipenv", "pdm": "pdm"}


def installer_variables(prefix: Path) -> dict[str, str]:
    """The user's indexes, proxies and certificates, and the settings that aim every installer at the environment."""
    variables = {**_pip_configuration(), **os.environ}
    variables = {name: value for name, value in variables.items() if _PASSED_ON.fullmatch(name)}
    if index := variables.get("PIP_INDEX_URL"):
        variables.setdefault("UV_INDEX_URL", index)
    return variables | {
        "UV_PROJECT_ENVIRONMENT": str(prefix),
        "UV_PYTHON": str(prefix / "bin" / "python"),
        "UV_PYTHON_DOWNLOADS": "never",
        "UV_LINK_MODE": "copy",
        # Tests get the environment read-only, so they could not leave bytecode in it themselves.
        "UV_COMPILE_BYTECODE": "1",
        "POETRY_VIRTUALENVS_CREATE": "false",
        "PDM_IGNORE_SAVED_PYTHON": "1",
        "PIP_NO_INPUT": "1",
        "PIP_NO_CACHE_DIR": "1",
    }


def installer_mounts(variables: Mapping[str, str]) -> list[Mount]:
    """uv, and the local wheels, constraints and certificates that the settings name."""
    paths = {Path(find_uv_bin())}
    for name, value in variables.items():
        for word in value.split() if _PASSED_ON.fullmatch(name) else ():
            if word.startswith("file:///") and "INDEX" in name:
                paths.add(Path(word.removeprefix("file://")).parent)  # An index's pages link to files beside it.
            elif word.startswith(("/", "file:///")):
                paths.add(Path(word.removeprefix("file://")))
    return [Mount(path) for path in sorted(paths) if path.exists() and len(path.parts) > 2]


def write_installers(folder: Path) -> None:
    """Programs for the PATH. Poetry and the like run from environments of their own, so the project's stays clean."""
    folder.mkdir()
    (folder / "uv").symlink_to(find_uv_bin())
    for name, arguments in _UV_TOOLS.items():
        (folder / name).write_text(f'#!/bin/sh\nexec uv tool run {arguments} "$@"\n')
        (folder / name).chmod(0o755)


def _pip_configuration() -> dict[str, str]:
    """pip's configuration files, which the sandbox hides, as the variables that mean the same."""
    home = Path.home()
    files = ["/etc/xdg/pip/pip.conf", "/etc/pip.conf", home / ".pip/pip.conf"]
    files += [Path(os.environ.get("XDG_CONFIG_HOME", home / ".config"), "pip/pip.conf")]
    parser = configparser.RawConfigParser(strict=False)
    if (chosen := os.environ.get("PIP_CONFIG_FILE", "")) != os.devnull:
        with suppress(configparser.Error):
            parser.read([*map(str, files), chosen], encoding="utf-8")
    sections = (parser[name] for name in ("global", "install") if name in parser)
    return {f"PIP_{key.upper().replace('-', '_')}": value for section in sections for key, value in section.items()}
