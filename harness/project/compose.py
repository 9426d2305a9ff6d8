"""The databases of a project's compose files, read as `docker compose up` reads them."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from harness.project.ci.expressions import UNKNOWN, as_text
from harness.project.dotenv import dotenv_at, interpolated
from harness.project.files import Files, items, table
from harness.project.services import Container, published_ports

_COMPOSE_FILE = r"(?:docker-)?compose[\w.-]*\.ya?ml"


def compose_containers(files: Files) -> list[Container]:
    """The services of the compose file that is likeliest to serve the tests."""

    def rank(path: str) -> tuple[bool, bool, bool]:
        return "prod" in path or "deploy" in path, not re.search(r"test|\bci\b", path), "override" in path

    for path in sorted(files.matching(_COMPOSE_FILE), key=rank):
        with files.bounded(path):
            if found := [each for each in _services(files, path) if each.database or each.redis]:
                return found
    return []


def env_files_of_service(repository: Files, folder: str) -> dict[str, str]:
    """What the committed `env_file`s hold for the service that the root's compose file builds from that folder."""
    for path in (path for path in repository.matching(r"(?:docker-)?compose\.ya?ml") if "/" not in path):
        with repository.bounded(path):
            for service in map(table, table(repository.yaml(path), "services").values()):
                context = as_text(table(service, "build").get("context", service.get("build")))
                if context and posixpath.normpath(context) == folder:
                    env = _environment(repository, "", [{"env_file": service.get("env_file")}], {})
                    return {
                        name: value
                        for name, value in env.items()
                        if value and UNKNOWN not in value and name.isidentifier()
                    }
    return {}


def _services(files: Files, path: str) -> Iterator[Container]:
    folder = posixpath.dirname(path)
    variables = dotenv_at(files, posixpath.join(folder, ".env"))
    overrides = table(files.yaml(re.sub(r"(?<=compose)(?=\.ya?ml$)", ".override", path)), "services")
    for name, raw in table(files.yaml(path), "services").items():
        layers = [table(raw), table(overrides, name)]
        ports = published_ports(
            interpolated(f"{port.get('published')}:{port.get('target')}" if table(port) else as_text(port), variables)
            for port in _listed(layers, "ports")
        )
        volumes = (as_text(volume).split(":") for volume in _listed(layers, "volumes"))
        scripts = {v[1]: v[0] for v in volumes if len(v) > 1 and v[1].startswith("/docker-entrypoint-initdb.d")}
        yield Container(
            image=interpolated(as_text(layers[1].get("image") or layers[0].get("image")), variables),
            env=_environment(files, folder, layers, variables),
            host="localhost" if ports else name,
            ports=ports,
            source=path,
            init_files=[posixpath.normpath(posixpath.join(folder, scripts[target])) for target in sorted(scripts)],
        )


def _environment(
    files: Files, folder: str, layers: Sequence[dict[str, Any]], variables: Mapping[str, str]
) -> dict[str, str]:
    """`environment` outranks `env_file`. A name without a value takes that of `.env`."""
    env: dict[str, str] = {}
    for entry in _listed(layers, "env_file"):
        env |= dotenv_at(files, posixpath.join(folder, as_text(table(entry).get("path", entry))))
    for layer in layers:
        listed = (as_text(entry).partition("=") for entry in items(layer.get("environment")) if not table(entry))
        for key, value in ({key: value for key, _, value in listed} | table(layer, "environment")).items():
            env[key] = interpolated(as_text(value), variables) or variables.get(key, UNKNOWN)
    return env


def _listed(layers: Sequence[dict[str, Any]], key: str) -> list[Any]:
    return [item for layer in layers for item in items(layer.get(key))]
