"""Addresses of running servers that the environment or a project's settings name."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from harness.dialects.address import DatabaseAddress
from harness.dialects.registry import dialect_of
from harness.project.addresses import addresses_in_parts, settings_addresses, variable_addresses
from harness.project.ci.workflows import WorkflowJob, read_jobs
from harness.project.files import Files
from harness.project.plan import Project

_LOOPBACK = ("localhost", "127.0.0.1")
# The names that GitHub allows a service. This leaves out domain names, numeric addresses and the folders of sockets.
_SERVICE_NAME = re.compile(r"[A-Za-z_][\w-]*")


@dataclass(frozen=True)
class DiscoveredServer:
    database: DatabaseAddress
    is_ci_service: bool
    """Whether it belongs to the running job, and so ends with it."""
    url: str = field(repr=False)


def in_ci() -> bool:
    return any(os.environ.get(name, "").lower() in ("true", "1") for name in ("CI", "GITHUB_ACTIONS"))


def discover(project: Project, source: Path) -> list[DiscoveredServer]:
    """The likeliest first. Nothing is contacted here.

    In CI the caller contacts them. So there, the addresses in the repository's settings files are left out.
    """
    env = {name: value for name, value in os.environ.items() if not name.startswith("QUERYWRIGHT_")}
    services = _running_jobs_services(Files(source))
    named = [*variable_addresses(env), *addresses_in_parts(env, "the environment's variables"), *services]
    # Not with our own variables, which a settings file could read into an address.
    named += [] if in_ci() else settings_addresses(Files(source).within(project.path), project.env)
    places = {_place(service) for service in services}
    distinct: dict[str, DiscoveredServer] = {}
    for each in named:
        url = dialect_of(each.engine).client_url(each)
        distinct.setdefault(url, DiscoveredServer(each, _place(each) in places, url))
    return list(distinct.values())


def _running_jobs_services(files: Files) -> list[DatabaseAddress]:
    workflow = re.search(r"\.github/workflows/[^@]+", os.environ.get("GITHUB_WORKFLOW_REF", ""))
    jobs: list[WorkflowJob] = []
    if workflow:
        with files.bounded(workflow[0]):
            jobs = [job for job in read_jobs(files, workflow[0]) if job.workflow == workflow[0]]
    containers = (each for job in jobs if job.name == os.environ.get("GITHUB_JOB") for each in job.containers)
    return [db for each in containers if (db := each.database) and _SERVICE_NAME.fullmatch(db.host)]


def _place(database: DatabaseAddress) -> tuple[str, str, int]:
    return database.engine, "localhost" if database.host in _LOOPBACK else database.host, database.port
