"""Which databases a project's tests need, and at which addresses."""

import re
from collections.abc import Mapping, Sequence

from harness.core.engines import DEFAULT_ENGINE
from harness.core.records import Engine
from harness.dialects.address import DatabaseAddress
from harness.dialects.registry import dialect_of, dialects
from harness.project.addresses import address_in_variables, settings_addresses, variable_addresses
from harness.project.files import Files
from harness.project.plan import Redis
from harness.project.services import Container

_MOST_ADDRESSES = 4
_NO_NAME = dialect_of(DEFAULT_ENGINE).default_address.name


def engines_used(files: Files, packages: set[str]) -> list[Engine]:
    """The engines whose drivers the code or its dependencies name."""
    words = [word for each in dialects() for word in each.signs.driver_words]
    texts = [" ".join(packages), *(text for text in files.program_texts() if any(word in text for word in words))]
    return [
        each.engine
        for each in dialects()
        if packages & each.signs.packages or any(map(each.signs.drivers.search, texts))
    ]


def find_databases(
    files: Files, engines: Sequence[Engine], containers: Sequence[Container], env: Mapping[str, str], steps: str
) -> list[DatabaseAddress]:
    """For each engine, the address that the tests use and then any other that they may reach for."""
    in_settings = settings_addresses(files, env) if engines else []
    found: list[DatabaseAddress] = []
    for engine in engines:
        services = [each for each in containers if each.database and each.database.engine == engine]
        named = [each for each in in_settings if each.engine == engine]
        main = _main_address(engine, next(iter(services), None), named, env, steps)
        provided = [each.database for each in services if each.database]
        if any(each.in_ci for each in services):
            named = []  # Tests that pass there create whatever else they need, and may fail if it exists.
        distinct = {_place(main): main}
        for other in filter(_can_be_served, [*provided, *named[:_MOST_ADDRESSES]]):
            distinct.setdefault(_place(other), other)
        found += distinct.values()
    return _without_clashes(found)


def _main_address(
    engine: Engine, container: Container | None, named: Sequence[DatabaseAddress], env: Mapping[str, str], steps: str
) -> DatabaseAddress:
    """What the tests' variables say outranks what CI provides, then settings for tests, compose, and other settings."""
    service, dialect = container.database if container else None, dialect_of(engine)
    for_tests = [each for each in named if "test" in each.source]
    if container and service and container.in_ci:
        names = dialect.databases_created(steps)
        names += [each.name for each in named if "settings" in each.source and each.name != _NO_NAME]
        main = service.model_copy(update={"name": names[0]} if names else {})
        # Another role than the service's must have been made beforehand, by a script that we cannot read.
        own_role = (each for each in for_tests if each.port == service.port and each.user != service.user)
        main = next(own_role, main) if service.name == service.user and not names else main
    else:
        main = next(iter([*for_tests, *filter(None, [service]), *named]), dialect.default_address)
    if named:
        main = main.model_copy(update={"scheme": named[0].scheme})
    main = address_in_variables(env, main, "the tests' variables")
    main = next((each for each in variable_addresses(env) if each.engine == engine), main)
    of_server = ("version", "extensions", "collation", "source")
    return main.model_copy(update={name: getattr(service, name) for name in of_server if service})


def _place(database: DatabaseAddress) -> str:
    return database.address.replace("@127.0.0.1:", "@localhost:")


def find_redis(files: Files, containers: Sequence[Container], packages: set[str], *, in_ci: bool) -> list[Redis]:
    if provided := [container.redis for container in containers if container.redis]:
        return provided
    used = packages & {"redis", "django-redis", "rq", "django-rq", "arq", "ioredis", "bull", "bullmq"}
    used = set() if packages & {"fakeredis", "ioredis-mock"} else used
    return [Redis()] if used and not in_ci and any("redis" in text.lower() for text in files.program_texts()) else []


def _can_be_served(database: DatabaseAddress) -> bool:
    """Whether the sandbox can listen there: at a host name or 127.0.0.1, on a port that needs no privilege."""
    return bool(re.fullmatch(r"127\.0\.0\.1|[A-Za-z][\w.-]*", database.host)) and database.port >= 1024


def _without_clashes(databases: Sequence[DatabaseAddress]) -> list[DatabaseAddress]:
    engine_at: dict[int, Engine] = {}
    served = (
        each
        if _can_be_served(each)
        else each.model_copy(update=dialect_of(each.engine).default_address.model_dump(include={"host", "port"}))
        for each in databases
    )
    return [each for each in served if engine_at.setdefault(each.port, each.engine) == each.engine]
