"""Works out a repository's projects from its files."""

from pathlib import Path

from harness.project.config import Config, ProjectTable
from harness.project.plan import Database, Project

_SCHEMA_FILES = ("schema.sql", "db/schema.sql", "sql/schema.sql", "db/structure.sql")
_DRIVERS = ("psycopg", "asyncpg", "pg8000", "DATABASE_URL")


def detect_projects(root: Path, config: Config) -> list[Project]:
    return [_detect(root / table.path, table) for table in config.project or [config]]


def _detect(folder: Path, table: ProjectTable) -> Project:
    schema = table.schema_files or [name for name in _SCHEMA_FILES if (folder / name).is_file()][:1]
    sources = [path.read_text(errors="replace") for path in folder.rglob("*.py") if not path.is_symlink()]
    uses_database = schema or table.engine or table.migrate or any(d in text for text in sources for d in _DRIVERS)
    return Project(
        path=table.path,
        setup=table.setup or ("pip install -r requirements.txt" if (folder / "requirements.txt").is_file() else None),
        test=table.test or _test_command(folder),
        lint=table.lint,
        schema_files=[] if table.migrate else schema,
        migrate=table.migrate,
        env=table.env,
        databases=[Database()] if uses_database else [],
        environment=table.environment,
    )


def _test_command(folder: Path) -> str | None:
    tests = [*folder.rglob("test*.py"), *folder.rglob("*_test.py")]
    if not tests:
        return None
    if (folder / "manage.py").is_file():
        return "python manage.py test"
    if all(b"TestCase" in path.read_bytes() and b"pytest" not in path.read_bytes() for path in tests):
        loose = (folder / "tests").is_dir() and not (folder / "tests" / "__init__.py").exists()
        return "python -m unittest discover" + (" -s tests" if loose else "")
    return "python -m pytest"
