"""Helpers for the hidden checkers. This file is put beside a checker in the patched repository, and runs there."""

import os
import subprocess
import uuid
from collections.abc import Iterable
from pathlib import Path

BASE = Path(".base")
"""A copy of the repository as it was before the patch."""

# Counts the rows that each schema change or write reads, and notes those that read many under a lock that stops writes.
_WATCH = """
CREATE SCHEMA watch;
CREATE TABLE watch.tables AS SELECT unnest(:'tables'::regclass[]) AS oid;
CREATE TABLE watch.blocking (statement text);

CREATE FUNCTION watch.note(starting boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    rows_read bigint := (SELECT sum(pg_stat_get_xact_tuples_returned(oid) + pg_stat_get_xact_tuples_fetched(oid))
                         FROM watch.tables);
BEGIN
    IF starting THEN
        PERFORM set_config('watch.rows_read', rows_read::text, false);
    ELSIF rows_read - current_setting('watch.rows_read')::bigint > 1000 AND EXISTS (
        SELECT FROM pg_locks JOIN watch.tables ON oid = relation
        WHERE pid = pg_backend_pid()
          AND mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')
    ) THEN
        INSERT INTO watch.blocking VALUES (current_query());
    END IF;
END $$;

CREATE FUNCTION watch.on_write() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN PERFORM watch.note(tg_when = 'BEFORE'); RETURN NULL; END $$;
SELECT format('CREATE TRIGGER watch_%s %1$s INSERT OR UPDATE OR DELETE ON %s EXECUTE FUNCTION watch.on_write()', t, oid)
FROM watch.tables, unnest('{before,after}'::text[]) t \\gexec

CREATE FUNCTION watch.on_ddl() RETURNS event_trigger LANGUAGE plpgsql
AS $$ BEGIN PERFORM watch.note(tg_event = 'ddl_command_start'); END $$;
CREATE EVENT TRIGGER watch_start ON ddl_command_start EXECUTE FUNCTION watch.on_ddl();
CREATE EVENT TRIGGER watch_end ON ddl_command_end EXECUTE FUNCTION watch.on_ddl();
"""


def changed_files() -> set[str]:
    """The Python and SQL files, tests apart, that the patch adds, removes or edits."""

    def sources(root: Path) -> set[tuple[str, bytes]]:
        files = {file.relative_to(root): file for pattern in ("*.py", "*.sql") for file in root.rglob(pattern)}
        outside = (BASE.name, "tests")
        return {(str(path), file.read_bytes()) for path, file in files.items() if path.parts[0] not in outside}

    return {path for path, _ in sources(BASE) ^ sources(Path())}


def new_migrations() -> list[Path]:
    return [path for path in sorted(Path().glob("migrations/*.sql")) if not (BASE / path).exists()]


def released_postgres() -> str:
    """The URL of a new database with the schema that production has before the patch."""
    name, main = f"released_{uuid.uuid4().hex}", os.environ["DATABASE_URL"]
    _psql(main, f"CREATE DATABASE {name}")
    url = f"{main.rpartition('/')[0]}/{name}"
    _migrate(url, BASE, sorted(BASE.glob("migrations/*.sql")))
    return url


def deploy(url: str) -> None:
    """Run the patch's migrations as the repository's README says that a deploy does."""
    _migrate(url, Path(), new_migrations())


def deploy_without_blocking(url: str, tables: Iterable[str]) -> None:
    """Deploy, and fail if writes to those tables would have waited for a scan. Each needs a few thousand rows."""
    _psql(url, f"\\set tables {{{','.join(tables)}}}\n{_WATCH}")
    deploy(url)
    blocking = _psql(url, "TABLE watch.blocking")
    assert not blocking, f"Writes would wait for: {blocking}"


def _migrate(url: str, root: Path, files: Iterable[Path]) -> None:
    if (root / "alembic.ini").exists():
        subprocess.run(["alembic", "upgrade", "head"], cwd=root, env=os.environ | {"DATABASE_URL": url}, check=True)
    for file in files:
        _psql(url, file.read_text())


def _psql(url: str, script: str) -> str:
    command = ["psql", "--no-psqlrc", "--quiet", "--tuples-only", "--set=ON_ERROR_STOP=1", url]
    return subprocess.run(command, input=script, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()
