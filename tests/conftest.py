import ipaddress
import os
import socket

import pytest

from harness.core.settings import Settings
from harness.databases.postgres import private_postgres
from harness.workspace.cache import Cache
from harness.workspace.sandbox import Sandbox

AMBIENT_PREFIXES = ("QUERYWRIGHT_", "OPENAI_", "GITHUB_", "PG", "DATABASE_URL", "CI", "VIRTUAL_ENV", "CONDA_PREFIX")


@pytest.fixture(scope="session")
def cache_folder(tmp_path_factory):
    """One cache for the whole run, shared between xdist's workers."""
    base = tmp_path_factory.getbasetemp()
    return (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"


@pytest.fixture(autouse=True)
def private_state(monkeypatch, tmp_path, cache_folder):
    """No test sees the developer's keys, servers or state folder."""
    for name in list(os.environ):
        if name.startswith(AMBIENT_PREFIXES):
            monkeypatch.delenv(name)
    monkeypatch.setenv("QUERYWRIGHT_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setenv("QUERYWRIGHT_CACHE_DIR", str(cache_folder))


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """respx does not intercept the openai SDK, so a mistake would otherwise reach a real host."""
    resolve = socket.getaddrinfo

    def resolve_loopback(host, *arguments, **options):
        name = host.decode() if isinstance(host, bytes) else host
        if name not in (None, "", "localhost"):
            assert name[0].isdigit() or ":" in name, f"a test tried to reach {name}"
            assert ipaddress.ip_address(name).is_loopback, f"a test tried to reach {name}"
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)


@pytest.fixture(scope="session")
def sandbox():
    return Sandbox.required(Settings(sandbox="on"))


@pytest.fixture(scope="session")
def postgres(sandbox, cache_folder):
    """One private server for the tests that only need databases of their own on it."""
    with private_postgres(sandbox, Cache(cache_folder)) as server:
        yield server
