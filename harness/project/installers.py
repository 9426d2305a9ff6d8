"""What pip, uv and their kin need inside the sandbox in order to install as they would outside."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from uv import find_uv_bin

from harness.core.errors import QuerywrightError
from harness.core.package_settings import PROXY_VARIABLE, index_urls, proxy_urls
from harness.workspace.proxy import Routes, host_and_port
from harness.workspace.sandbox import Mount
from harness.workspace.upstream import Upstream

_UV_TOOLS = {"uvx": "", "poetry": "--with poetry-plugin-export poetry", "pipenv": "pipenv", "pdm": "pdm"}


def installer_variables(settings: Mapping[str, str], prefix: Path, proxy_port: int) -> dict[str, str]:
    """The operator's indexes and certificates, our proxy, and what aims every installer at the environment."""
    variables = {name: value for name, value in settings.items() if not PROXY_VARIABLE.fullmatch(name)}
    if index := variables.get("PIP_INDEX_URL"):
        variables.setdefault("UV_INDEX_URL", index)
    proxies = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
    return variables | {
        **dict.fromkeys(proxies, f"http://127.0.0.1:{proxy_port}"),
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


def installer_routes(settings: Mapping[str, str], further_hosts: Sequence[str]) -> Routes:
    named = {*filter(None, map(host_and_port, index_urls(settings))), *_places(further_hosts)}
    upstreams = {scheme: Upstream.at(url) for scheme, url in proxy_urls(settings).items()}
    return Routes(named, upstreams, settings.get("no_proxy") or settings.get("NO_PROXY", ""))


def installer_mounts(settings: Mapping[str, str]) -> list[Mount]:
    """uv, and the local wheels, constraints and certificates that the operator's settings name."""
    paths = {Path(find_uv_bin())}
    for name, value in settings.items():
        for word in value.split():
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


def _places(hosts: Sequence[str]) -> Iterator[tuple[str, int]]:
    for host in hosts:
        for scheme in ("http", "https"):
            if "/" in host or not (place := host_and_port(f"{scheme}://{host}")):
                raise QuerywrightError("QUERYWRIGHT_SETUP_HOSTS is not usable. Give each as `host` or `host:port`.")
            yield place
