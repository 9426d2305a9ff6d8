"""What a project needs in order to run its tests."""

from harness.core.records import Engine, Record


class Database(Record):
    """A database as the project's tests expect to find it."""

    engine: Engine = "postgresql"
    host: str = "localhost"
    port: int = 5432
    user: str = "postgres"
    password: str = "postgres"
    name: str = "querywright"


class Project(Record):
    path: str = "."
    """The project's folder in the repository. Commands run there."""
    setup: str | None = None
    test: str | None = None
    lint: str | None = None
    schema_files: list[str] = []
    """Files, folders or globs, relative to `path`."""
    migrate: str | None = None
    env: dict[str, str] = {}
    databases: list[Database] = []
    environment: str | None = None
    """A Python environment that the user prepared."""

    def holds(self, path: str) -> bool:
        return self.path == "." or path.startswith(self.path + "/")
