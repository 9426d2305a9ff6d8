"""Which files a project's schema comes from, and building it in a test environment."""

import fnmatch
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from harness.core.errors import QuerywrightError
from harness.core.records import Engine
from harness.core.text import one_line
from harness.dialects.database import Server
from harness.dialects.errors import SqlError, TimeLimitError
from harness.dialects.registry import engine_of_sql
from harness.languages.registry import is_program_or_sql
from harness.migrations import TOOLS, MigrationFile, Migrations, as_its_tool_sends
from harness.migrations.files import DiskFiles
from harness.migrations.trees import migrations_of
from harness.project.failures import LOG_BYTES, cause_in
from harness.project.files import Files
from harness.project.plan import Project
from harness.project.test_env import TestEnvironment
from harness.project.testing import belongs_to_tests
from harness.sql.files import SqlFile
from harness.workspace.process import Completed
from harness.workspace.tree import SYMLINK, Tree

_PROVISION_SECONDS = 600
_MODELS_FILE = re.compile(r"(.*?)(?:^|/)models(?:\.py|/.*\.py)")


class SchemaError(QuerywrightError):
    """A tree's schema files or migrations do not build a database."""

    on_substitute: str = ""
    """How the server differs from the project's, if it may have refused what the project's would take."""
    output: str = ""
    """All that the command printed, if one failed."""


def schema_paths(project: Project, tree: Tree, among: Iterable[str] | None = None) -> list[str]:
    """The schema files and migrations that the tree's databases are built from. `among` spares a look at others."""
    asked = tree.files.keys() if among is None else tree.files.keys() & among
    paths = [path for group in _schema_groups(project, tree) for path in group]
    if project.migrate:
        paths += [path for path in tree.files if path in asked and _is_input(project, tree, path)]
    commands = " ".join([*project.provision, project.migrate or ""])
    named = (_in_repository(project, word) for word in re.findall(r"[\w./-]+\.sql\b", commands))
    return [path for path in dict.fromkeys([*paths, *named]) if path in asked]


def _is_input(project: Project, tree: Tree, path: str) -> bool:
    return project.holds(path) and migrations_of(tree).is_input(path)


def schema_inputs(project: Project, tree: Tree) -> dict[str, str]:
    """Each file that may decide the schema, with its hash."""
    paths = schema_paths(project, tree)
    own = [path for path in tree.files if project.holds(path)]
    if project.migrate and not _knows_what_ran(project):
        # A command of the project's own may build its tables from any code, and load fixtures.
        code = (path for path in own if is_program_or_sql(path) or path.endswith(".sh"))
        paths += [path for path in code if not belongs_to_tests(path.replace("fixtures/", ""))]
    elif project.migrate:
        # Django builds an app that has no migrations from its models.
        models = (match for path in own if (match := _MODELS_FILE.fullmatch(path)))
        migrated = {path.partition("migrations/")[0].rstrip("/") for path in paths}
        paths += [match[0] for match in models if match[1] not in migrated and "syncdb" in project.migrate]
    return {path: f"{tree.files[path].blob} {_reading(tree, path)}" for path in paths}


def _reading(tree: Tree, path: str) -> str:
    """Other files can decide whether this one runs, and through which tool."""
    if not path.lower().endswith(".sql"):
        return ""
    migration = migrations_of(tree).at(path)
    return f"{migration.tool.name} {migration.role}"


def only_adds_migrations(project: Project, base: Tree, tree: Tree) -> bool:
    """Whether the tree's schema can be had by migrating the base's further."""
    before, after = schema_inputs(project, base), schema_inputs(project, tree)
    added_models = any(_MODELS_FILE.fullmatch(path) for path in after.keys() - before.keys())
    resumable = _knows_what_ran(project) and not project.schema_files
    return resumable and before.items() < after.items() and not added_models


def _knows_what_ran(project: Project) -> bool:
    return any(tool.command.search(project.migrate or "") for tool in TOOLS)


def can_upgrade(project: Project, base: Tree, tree: Tree) -> bool:
    """Whether `upgrade_schema` leads from the base's schema to the tree's."""
    if project.migrate:
        return only_adds_migrations(project, base, tree)
    return schema_inputs(project, base).items() < schema_inputs(project, tree).items()


def create_databases(
    test_env: TestEnvironment, servers: Mapping[Engine, Server], failed_step: Callable[[str, Completed], str]
) -> list[str]:
    """Give those servers the roles, databases and extensions that the project expects. Returns the gaps."""
    wanted = (each for each in test_env.project.databases if each.engine in servers)
    gaps = [gap for each in wanted for gap in servers[each.engine].provide(each)]
    for command in test_env.project.provision:
        done = test_env.run(command, _PROVISION_SECONDS, output_bytes=LOG_BYTES)
        if done.killed or (not done.ok and "already exists" not in done.output):
            gaps.append(failed_step(command, done))
    return gaps


def build_schema(test_env: TestEnvironment, tree: Tree, seconds: float) -> list[str]:
    """Returns the gaps."""
    project = test_env.project
    upgrade_schema(test_env, None, tree, seconds)
    if command := project.toolchain.test_database_command(project):
        _run(test_env, command, seconds, "Copying the migrated database for the tests")
    return [gap for each in test_env.servers for gap in each.database.omissions()] if project.schema_files else []


def upgrade_schema(test_env: TestEnvironment, present: Tree | None, tree: Tree, seconds: float) -> None:
    """Apply what the tree adds to the schema that the test environment's databases have, as a deploy would."""
    project, code = test_env.project, test_env.code.source
    loaded = set(schema_paths(project, present)) if present else set()
    try:
        by_engine = _schema_by_engine(project, tree, code)
    except QuerywrightError as error:
        raise SchemaError(str(error).replace(f"{code}/", "")) from error
    for database in (each.database for each in test_env.servers):
        try:
            if files := [file for file in by_engine.get(database.engine, ()) if file.name not in loaded]:
                database.load(files)
        except QuerywrightError as error:
            # A slow or unreachable server says nothing against the schema.
            is_refused = isinstance(error, SqlError) and not isinstance(error, TimeLimitError)
            kind = SchemaError if is_refused else QuerywrightError
            raise kind(str(error).replace(f"{code}/", "")) from error
    if project.migrate:
        _run(test_env, project.migrate, seconds, f"`{one_line(project.migrate, 120)}`")


def _run(test_env: TestEnvironment, command: str, seconds: float, what: str) -> None:
    done = test_env.run(f"set -e\n{command}", seconds, output_bytes=LOG_BYTES)
    if done.killed:
        raise QuerywrightError(f"{what} was {done.ending}.")
    if not done.ok:
        error = SchemaError(f"{what} failed ({done.ending}): {cause_in(done.output)}.")
        error.output = f"{command}\n\n{done.output}"
        raise error


def _schema_by_engine(project: Project, tree: Tree, code: Path) -> dict[Engine, list[SqlFile]]:
    found: dict[Engine, list[SqlFile]] = {}
    on_disk = DiskFiles(code)
    for pattern, group in zip(project.schema_files, _schema_groups(project, tree), strict=True):
        if not group:
            raise QuerywrightError(f"The schema `{pattern}` matches no file. Correct `schema` in .querywright.toml.")
        if not all(map(Files(code).has, group)):
            raise QuerywrightError(f"The schema `{pattern}` holds a link that leads to no file of the repository.")
        if not (migrations := _in_order(on_disk, group, tree)):
            raise QuerywrightError(f"The schema `{pattern}` holds no .sql migrations that go forward.")
        files = [as_its_tool_sends(each) for each in migrations]
        engines = {database.engine for database in project.databases}
        engine = engines.pop() if len(engines) == 1 else engine_of_sql(file.text for file in files)
        found.setdefault(engine, []).extend(files)
    return found


def _in_order(files: DiskFiles, group: list[str], tree: Tree) -> list[MigrationFile]:
    """Of several files, those that go forward, in the order that they apply. The folder itself is never listed."""
    if len(group) == 1:
        return [Migrations(files, given_as_sql=True).at(group[0])]
    folders = set(map(posixpath.dirname, group))
    code = (path for path in tree.files if posixpath.dirname(path) in folders and not path.lower().endswith(".sql"))
    return Migrations(files).of_folder(dict.fromkeys([*group, *code]), posixpath.commonpath(group))


def _schema_groups(project: Project, tree: Tree) -> list[list[str]]:
    """The files that each entry of `schema` stands for."""
    groups = []
    for entry in project.schema_files:
        pattern = _in_repository(project, entry)
        globs = (pattern, pattern.replace("**/", ""), posixpath.normpath(f"{pattern}/*.[sS][qQ][lL]"))
        matches = filter(re.compile("|".join(map(fnmatch.translate, globs))).match, tree.files)
        groups.append([path for path in matches if path == pattern or tree.files[path].mode != SYMLINK])
    return groups


def _in_repository(project: Project, path: str) -> str:
    return posixpath.normpath(posixpath.join(project.path, path))
