"""Works out a repository's projects. `.querywright.toml` outranks CI, which outranks the layout."""

import itertools
import posixpath
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from harness.core.engines import DEFAULT_ENGINE
from harness.core.errors import QuerywrightError
from harness.core.records import Engine
from harness.core.text import listed
from harness.dialects.registry import dialects
from harness.languages.registry import DEFAULT_LANGUAGE, Language, language_named, languages
from harness.languages.toolchain import Toolchain
from harness.project.addresses import database_variable, needed_variables
from harness.project.ci.choice import commands_by_project
from harness.project.ci.commands import JobCommands, all_of, in_folder
from harness.project.ci.expressions import UNKNOWN
from harness.project.ci.shell import Command, ShellReader
from harness.project.compose import compose_containers, env_files_of_service
from harness.project.config import FILE_NAME, Config, ProjectTable
from harness.project.draft import LAYOUT, ProjectDraft
from harness.project.files import Files
from harness.project.needs import engines_used, find_databases, find_redis
from harness.project.other_languages import usual_test_command
from harness.project.plan import Project, Redis
from harness.project.schema_plan import engine_of_schema, migrate_of, plan_schema, schema_candidates
from harness.project.services import Container
from harness.project.testing import in_test_folder

# These steer CI's own tools, or would undo what the test environment sets.
_NOT_FOR_TESTS = re.compile(r"PATH|HOME|(?:GITHUB|CODECOV)_\w+|\w*_COLORS?")
_DECISIVE_FILE = re.compile(
    r"^\.github/|compose|(?:tox|pytest|alembic)\.ini$|pyproject\.toml$|Makefile$|^package\.json$"
)
_MOST_PROJECTS = 12


def detect_projects(root: Path, config: Config) -> list[Project]:
    repository = Files(root)
    in_ci = commands_by_project(repository)
    tables: list[ProjectTable] = [config.inherited_by(table) for table in config.project]
    if not tables and config.describes_a_project:
        tables = [config]
    folders = [] if tables else _project_folders(repository, in_ci)
    tables += [ProjectTable(path=folder, env=config.env, environment=config.environment) for folder in folders]
    return [_detect(repository, table, in_ci.get(table.path)) for table in tables]


def _project_folders(repository: Files, in_ci: Mapping[str, JobCommands]) -> list[str]:
    markers = repository.matching("|".join(re.escape(name) for each in languages() for name in each.toolchain.markers))
    marked = {posixpath.dirname(path) or "." for path in markers if not in_test_folder(path)}
    auxiliary = set()
    for folder in marked | in_ci.keys():
        files = repository.within(folder)
        if _language_of(files, in_ci.get(folder)).toolchain.is_auxiliary(files):
            auxiliary.add(folder)
    # Tests of the default language may lie in a repository that has no manifest for them.
    has_others = (marked | in_ci.keys()) - auxiliary or repository.has_tests_in(language_named(DEFAULT_LANGUAGE))
    left_out = auxiliary if has_others or usual_test_command(repository) else set()
    return _outermost(repository, sorted(marked - left_out), sorted(in_ci.keys() - left_out))


def _outermost(repository: Files, marked: list[str], tested_in_ci: list[str]) -> list[str]:
    if "." in tested_in_ci or ("." in marked and not tested_in_ci):
        return sorted({".", *tested_in_ci})[:_MOST_PROJECTS]
    outermost = [folder for folder in marked if not any(folder.startswith(f"{other}/") for other in marked)]
    with_tests = []
    for folder in (folder for folder in outermost if folder != "."):
        toolchain = _language_of(repository.within(folder), None).toolchain
        is_own = toolchain.project_folder(repository, folder) == folder
        if is_own and any(path.startswith(f"{folder}/") for path in repository.matching(toolchain.test_file)):
            with_tests.append(folder)
    return sorted({*tested_in_ci, *with_tests})[:_MOST_PROJECTS] or ["."]


def _marked(files: Files) -> list[Language]:
    return [each for each in languages() if any(map(files.has, each.toolchain.markers))]


def _language_of(files: Files, ci: JobCommands | None) -> Language:
    marked = _marked(files)
    default = language_named(DEFAULT_LANGUAGE)
    if ci or not marked:
        return ci.language if ci else default
    is_tooling = marked[0].toolchain.is_auxiliary(files) and (files.has_tests_in(default) or usual_test_command(files))
    return default if is_tooling else marked[0]


def _detect(repository: Files, table: ProjectTable, ci: JobCommands | None) -> Project:
    folder = repository.folder / table.path
    if not folder.is_dir() or not folder.resolve().is_relative_to(repository.folder):
        raise QuerywrightError(f"{FILE_NAME}: the project `{table.path}` is not a folder of the repository.")
    files = repository if table.path == "." else Files(folder)
    # A configured version settles the language of a folder that has two.
    configured = [each for each in languages() if getattr(table, each.toolchain.version_key)]
    language = configured[0] if len(configured) == 1 and _marked(files)[1:] else _language_of(files, ci)
    ci = ci if ci and ci.language is language else None
    files = files.in_language(language)
    draft = ProjectDraft(Project(path=table.path, language=language.name))
    version_keys = {each.toolchain.version_key for each in languages()}
    keys = ProjectTable.model_fields.keys() - {"path", "engine", "env", *version_keys}
    draft.offer(FILE_NAME, **table.model_dump(include=keys, exclude_none=True))
    draft.offer(FILE_NAME, version=getattr(table, language.toolchain.version_key))
    ci = ci or language.toolchain.job_without_ci(repository, files, table.path)
    # Without such a job, CI may run the tests inside one of compose's containers.
    env = (
        _take_from_ci(draft, repository, files, ci) if ci else _for_tests(env_files_of_service(repository, table.path))
    )
    language.toolchain.follow_layout(draft, repository, files)
    draft.offer(LAYOUT, test=usual_test_command(files))
    containers = _containers(repository, files, ci)
    _find_servers(draft, files, table, containers, env | table.env)
    plan_schema(draft, repository, files, containers, ci)
    for path, cause in (repository.unreadable | files.unreadable).items():
        if _DECISIVE_FILE.search(path):
            draft.note(f"{path} could not be read, so nothing was detected from it: {cause}")
    return draft.project


def _for_tests(env: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not _NOT_FOR_TESTS.fullmatch(name)}


def _take_from_ci(draft: ProjectDraft, repository: Files, files: Files, ci: JobCommands) -> dict[str, str]:
    """Returns the variables that CI gives the tests."""
    path, source = draft.project.path, ci.job.source
    env = draft.project.toolchain.follow_ci(draft, repository, files, ci)
    tests = [in_folder(test, path) for test in ci.tests if test.words]
    draft.offer(
        source, test=all_of(tests) if tests else None, provision=[in_folder(each, path) for each in ci.provision]
    )
    draft.offer(source, system_packages=list(dict.fromkeys(ci.system_packages)))
    if ci.outside:
        draft.note(f"CI writes files outside the repository ({source}), which the checks do not have.")
    if absent := _absent_submodules(repository, ci):
        draft.note(
            f"CI checks out the submodule {listed(absent)}, which is empty here. Run `git submodule update --init`."
        )
    if others := [each.repository for each in ci.containers if each.image and not (each.database or each.redis)]:
        draft.note(f"CI also runs {listed(others)} ({source}), which the checks do not have.")
    env = _for_tests(env)
    if unknown := [name for name, value in env.items() if UNKNOWN in value]:
        draft.note(f"CI takes {listed(unknown)} from secrets or other steps. Set stand-ins under [env] in {FILE_NAME}.")
    return {name: value for name, value in env.items() if UNKNOWN not in value and name.isidentifier()}


def _absent_submodules(repository: Files, ci: JobCommands) -> list[str]:
    if all(str(each.inputs.get("submodules", "false")).lower() == "false" for each in ci.job.actions):
        return []
    folders = re.findall(r"(?m)^\s*path\s*=\s*(\S.*?)\s*$", repository.text(".gitmodules"))
    return [folder for folder in folders if not repository.within(folder).paths]


def _containers(repository: Files, files: Files, ci: JobCommands | None) -> list[Container]:
    if ci and any(each.database for each in ci.containers):
        return ci.containers
    composed = compose_containers(files)
    if not composed and files.folder != repository.folder:
        inside = files.folder.relative_to(repository.folder).as_posix()
        composed = [
            replace(each, init_files=[posixpath.relpath(f"/{file}", f"/{inside}") for file in each.init_files])
            for each in compose_containers(repository)
            if "/" not in each.source
        ]
    return [*(ci.containers if ci else []), *composed]


def _find_servers(
    draft: ProjectDraft, files: Files, table: ProjectTable, containers: list[Container], env: dict[str, str]
) -> None:
    project, packages = draft.project, draft.project.toolchain.mentioned_packages(files)
    in_ci = [each.database.engine for each in containers if each.database and each.in_ci]
    engines = _engines(files, table, in_ci, packages, project.toolchain)
    steps = "\n".join(
        [*project.provision, *(f"CREATE DATABASE {name}" for name in _created_by_createdb(files, project))]
    )
    known = {name: value for name, value in env.items() if "_url}" not in value}
    databases = find_databases(files, engines, containers, known, steps)
    wanted, needed = {}, needed_variables(files) if databases else []
    for variable in filter(None, map(database_variable, needed)):
        database = next((each for each in databases if variable.engine in (None, each.engine)), None)
        if database and not re.fullmatch(r"DATABASE_URL|PG[A-Z]+", variable.name):
            wanted[variable.name] = variable.value(database)
    redis = find_redis(files, containers, packages, in_ci=bool(in_ci) or not databases)
    if "{redis_url}" in " ".join(env.values()):
        redis = redis or [Redis()]
    wanted |= {name: "{redis_url}" for name in needed if redis and re.fullmatch(r"(?:\w+_)?REDIS_UR[LI]", name)}
    draft.update(databases=databases, redis=redis, env=wanted | env)
    for dialect in dialects(engines):
        if packages & dialect.native_drivers:
            draft.note(f"The project uses {dialect.title}'s native protocol, and the checks offer only HTTP.")


def _engines(
    files: Files, table: ProjectTable, in_ci: list[Engine], packages: set[str], toolchain: Toolchain
) -> list[Engine]:
    if table.engine:
        return list(dict.fromkeys([table.engine, *in_ci]))
    asked = [each.engine for each in dialects() if f"{{{each.url_setting}}}" in " ".join(table.env.values())]
    engines = list(dict.fromkeys([*asked, *in_ci, *engines_used(files, packages)]))
    schemas = table.schema_files or schema_candidates(files)
    if not engines and (schemas or table.migrate or any("DATABASE_URL" in text for text in files.program_texts())):
        return [engine_of_schema(files, schemas[0]) if schemas else DEFAULT_ENGINE]
    # The engine whose schema the project keeps is the one that its SQL is likeliest written for.
    kept = {engine_of_schema(files, schema) for schema in schemas}
    own_migrations = toolchain.is_framework_application(files) or migrate_of(files)
    return engines if in_ci or own_migrations else sorted(engines, key=lambda engine: engine not in kept)


def _created_by_createdb(files: Files, project: Project) -> list[str]:
    commands: list[Command] = []
    for step in (step for step in project.provision if "createdb" in step):
        with files.bounded(FILE_NAME):
            commands += ShellReader(".", {}).read(files.parse_shell(step))
    names = []
    for words in (command.values for command in commands if command.words[0] == "createdb"):
        pairs = itertools.pairwise(words)
        names += [word for previous, word in pairs if word[:1] != "-" and not re.fullmatch(r"-[hpUOET]", previous)][:1]
    return names
