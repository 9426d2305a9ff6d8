"""Writes the bytecode of the modules that Querywright imports, by importing them.

A sandboxed command cannot write its own, so it would compile them anew each time. Compiling all that is installed
takes several times as long, and most of it is never imported.
"""

import importlib
import pkgutil
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

# Each group gets a process. A name that ends in a dot stands for a package and all that is in it.
GROUPS = (
    ("harness.", "app."),
    ("openai.resources.chat", "openai.resources.responses", "sqlglot.optimizer.", "uvicorn.protocols.", "rattler"),
    ("chdb.session", "pandas", "pyarrow", "clickhouse_connect.driver."),
    # Lent to a repository that has no environment of its own.
    ("_pytest.", "alembic.command", "sqlalchemy.orm", "sqlalchemy.dialects.postgresql", "django.test.runner"),
    (
        "django.db.backends.postgresql.",
        "django.db.migrations.",
        "django.core.management.commands.",
        "django.core.cache.",
    ),
    (
        "django.contrib.sessions.",
        "django.contrib.auth.",
        "django.contrib.contenttypes.",
        "django.template.",
        "django.views.",
    ),
    (
        "flask.testing",
        "fastapi.testclient",
        "anyio._backends._asyncio",
        "anyio._core.",
        "sqlalchemy.ext.asyncio",
        "asyncpg",
        "psycopg2",
    ),
)


def load(names: tuple[str, ...]) -> None:
    for name in names:
        with suppress(Exception):  # An extra may be missing, and a hook runs only inside a test run.
            module = importlib.import_module(name.removesuffix("."))
            if name.endswith("."):
                parts = (part for part in pkgutil.iter_modules(module.__path__, name) if "__main__" not in part.name)
                load(tuple(part.name + "." * part.ispkg for part in parts))


if __name__ == "__main__":
    with ProcessPoolExecutor(len(GROUPS)) as pool:
        list(pool.map(load, GROUPS))
