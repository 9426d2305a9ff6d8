"""Decides how a project's schema is built, and adapts its test command to databases that already have it."""

import posixpath
import re
from collections.abc import Sequence

from harness.core.records import Engine
from harness.dialects.dialect import Dialect
from harness.dialects.registry import dialects, engine_of_sql
from harness.languages.registry import is_program, reader_of
from harness.migrations import TOOLS, Migrations
from harness.project.addresses import database_variable
from harness.project.ci.commands import JobCommands, in_folder
from harness.project.ci.expressions import UNKNOWN
from harness.project.ci.shell import Command, unquote
from harness.project.dotenv import dotenv_at
from harness.project.draft import LAYOUT, ProjectDraft
from harness.project.environment import WORKSPACE
from harness.project.files import Files
from harness.project.services import Container
from harness.project.testing import belongs_to_tests

_SCHEMA_FILE = r"(?:\d+[_-])?(?:\w+[_-])?(?:schema|structure|init|tables|ddl)\.sql|(?:schema|ddl)/[^/]+\.sql"
_SETS_TESTS_UP = (
    r"\.env\.test\w*|(?:jest|vitest)[.-][\w.-]+[jt]s|(?:tests?/|test[.-]|global-?)(?:[sS]etup|env)[\w.-]*[jt]s"
)
_CREATES = re.compile(r"""\bcreate\s+(?:unlogged\s+)?table\s+(if\s+not\s+exists)?\s*([\w."`]+)""")
_OTHER_ENGINES = re.compile(r"(?i)sqlite|mysql|maria|mssql|oracle|duckdb|cockroach|fixtures?/")


def plan_schema(
    draft: ProjectDraft, repository: Files, files: Files, containers: Sequence[Container], ci: JobCommands | None
) -> None:
    if not draft.project.databases:
        return
    if not (draft.has("schema_files") or draft.has("migrate")):
        draft.update(schema_is_detected=True)
        _detect_schema(draft, repository, files, containers, ci)
    if draft.project.migrate:
        draft.update(env=_variables_for_migrations(files) | draft.project.env)
    draft.project.toolchain.reuse_schema(draft, files)


def _variables_for_migrations(files: Files) -> dict[str, str]:
    """Those that migrations read and the tests' set-up defines. Here the migrations run without that set-up."""
    migrations, defined = Migrations(files), dict[str, str]()
    wanted = {
        name
        for path in files.programs
        if path in migrations
        for name, _ in reader_of(path).variables_without_default(files.text(path))
        if not database_variable(name)
    }
    for path in files.matching(_SETS_TESTS_UP) if wanted else ():
        values = reader_of(path).variables_set(files.text(path)) if is_program(path) else dotenv_at(files, path)
        defined = {name: value for name, value in values.items() if name in wanted and UNKNOWN not in value} | defined
    return defined


def migrate_of(files: Files) -> str | None:
    return next(filter(None, (tool.command_in(files) for tool in TOOLS)), None)


def schema_candidates(files: Files) -> list[str]:
    """Files and folders of SQL that may build the schema, the likeliest first."""
    paths = [path for path in files.matching(r"[^/]*\.sql") if not _OTHER_ENGINES.search(path)]
    defining = {path for path in paths if re.search(r"(?i)\bCREATE\s+(?:\w+\s+){0,2}TABLE\b", files.text(path))}
    migrations = Migrations(files)
    known = [migrations.at(path) for path in paths if path in defining and path in migrations]
    folders = [str(each.tool.folder(each.file)) for each in known]
    single = [path for path in files.matching(_SCHEMA_FILE) if path in defining and path not in migrations]
    single = [posixpath.dirname(path) if re.search(r"(?:^|/)(?:schema|ddl)/[^/]+$", path) else path for path in single]
    single.sort(key=lambda path: not re.search("schema|structure", path))
    return sorted(dict.fromkeys([*single, *folders]), key=belongs_to_tests)


def engine_of_schema(files: Files, entry: str) -> Engine:
    folder = re.split(r"[*?\[]", posixpath.normpath(entry))[0]
    texts = (files.text(path) for path in [entry, *files.paths] if path.startswith(folder) and path.endswith(".sql"))
    return engine_of_sql(texts)


def _detect_schema(
    draft: ProjectDraft, repository: Files, files: Files, containers: Sequence[Container], ci: JobCommands | None
) -> None:
    if ci and ci.migrate:
        only_loads = all("psql" in step.values and not _sql_glob(step) for step in ci.migrate)
        if not (only_loads and draft.project.toolchain.is_framework_application(files)):
            _follow_ci(draft, ci)
            return
        # The framework's test runner migrates by itself, so CI shows only what comes before that.
        draft.update(
            provision=[*draft.project.provision, *(in_folder(each, draft.project.path) for each in ci.migrate)]
        )
    project = draft.project
    in_containers = [path for each in containers for path in each.init_files if _defines_tables(files, path)]
    candidates = [*in_containers, *schema_candidates(files)]
    # Where there are several, migrations are taken to be for the most usual database.
    main = next(each for each in dialects() if each.engine in project.engines)
    by_framework = project.toolchain.framework_migration(draft, repository, files, main)
    has_sql = any(engine_of_schema(files, each) == main.engine for each in candidates)
    if by_framework and (project.toolchain.is_framework_application(files) or not has_sql):
        draft.offer(LAYOUT, migrate=by_framework)
    else:
        draft.offer(LAYOUT, migrate=migrate_of(files))
    migrated = main.engine if draft.has("migrate") else None
    chosen: list[str] = []
    for engine in (engine for engine in project.engines if engine != migrated):
        fitting = [each for each in candidates if len(project.engines) == 1 or engine_of_schema(files, each) == engine]
        chosen += [each for each in fitting if each in in_containers] or _with_its_parts(files, fitting)
    draft.offer(LAYOUT, schema_files=list(dict.fromkeys(chosen)))
    if _tests_start_empty(draft, files, containers, main):
        draft.update(test=f"{main.empty_database}{draft.project.test}")
    if draft.project.migrate or chosen:
        # Test fixtures often create what the schema needs, and here the schema is built without them.
        draft.update(provision=[*project.provision, *main.extension_commands(files.program_texts(only_tests=True))])


def _with_its_parts(files: Files, candidates: Sequence[str]) -> list[str]:
    """The likeliest, and those that other components of the project keep under the same name for further tables."""
    chosen: list[str] = list(candidates[:1])
    known = set(_CREATES.findall(files.text(candidates[0]).lower())) if chosen else set()
    for path in candidates[1:]:
        tables = set(_CREATES.findall(files.text(path).lower()))
        clashes = any(not guard and name in {each for _, each in known} for guard, name in tables)
        is_namesake = posixpath.basename(path) == posixpath.basename(chosen[0]) and not belongs_to_tests(path)
        if is_namesake and known and tables - known and not clashes:
            chosen.append(path)
            known |= tables
    return chosen


def _follow_ci(draft: ProjectDraft, ci: JobCommands) -> None:
    """Steps that only give psql a glob's files name a schema. Any others are run as CI runs them."""
    folder, steps = draft.project.path, ci.migrate
    if all("psql" in step.values for step in steps) and any(map(_sql_glob, steps)):
        names = ((step, value.removeprefix("--file=")) for step in steps for value in step.values)
        paths = (WORKSPACE / step.folder / name for step, name in names if name.endswith(".sql"))
        draft.offer(ci.job.source, schema_files=[posixpath.relpath(path, WORKSPACE / folder) for path in paths])
    else:
        draft.offer(ci.job.source, migrate="\n".join(in_folder(_in_its_loop(step), folder) for step in steps))


def _sql_glob(step: Command) -> str | None:
    return next((value.removeprefix("--file=") for value in step.values if re.search(r"\*.*\.sql$", value)), None)


def _in_its_loop(step: Command) -> Command:
    """Reading a `for` loop leaves its glob in the place of its variable."""
    if step.values[0] != "psql" or not (glob := _sql_glob(step)):
        return step
    words = (unquote(word).replace(glob, '"$file"') if glob in word else word for word in step.words)
    return step.with_words(f"for file in {glob}; do {' '.join(words)}; done")


def _tests_start_empty(draft: ProjectDraft, files: Files, containers: Sequence[Container], dialect: Dialect) -> bool:
    project = draft.project
    own_files = [each for each in project.schema_files if engine_of_schema(files, each) == dialect.engine]
    has_schema = own_files or (project.migrate and not project.toolchain.gives_tests_a_database(project.migrate))
    if not (project.test and has_schema and dialect.empty_database) or project.provision:
        return False
    names = [posixpath.basename(each) for each in own_files]

    def builds_tables(test: str) -> bool:
        loads_them = (
            ".sql" in test
            and not any(other.signs.word in test for other in dialects() if other is not dialect)
            and any(re.search(rf"""{re.escape(name)}/?["']""", test) for name in names)
        )
        return loads_them or project.toolchain.builds_tables.search(test) is not None

    return any(map(builds_tables, files.program_texts(only_tests=True))) and not any(
        each.init_files for each in containers
    )


def _defines_tables(files: Files, entry: str) -> bool:
    paths = (path for path in [entry, *files.paths] if path.startswith(entry) and path.endswith(".sql"))
    return any(re.search(r"(?i)CREATE\s+TABLE", files.text(path)) for path in paths)
