"""Decides how a project's schema is built, and adapts its test command to databases that already have it."""

import posixpath
import re
import shlex
from collections.abc import Sequence

from harness.core.records import Engine
from harness.dialects.dialect import Dialect
from harness.dialects.registry import dialects, engine_of_sql
from harness.project import layout
from harness.project.ci.recipe import DJANGO, JobCommands, in_folder
from harness.project.ci.shell import Command, unquote
from harness.project.dependencies import mentioned_packages
from harness.project.draft import ProjectDraft
from harness.project.environment import WORKSPACE
from harness.project.files import Files
from harness.project.services import Container

_FOUND = "the project's files"
_BUILDS_TABLES = re.compile(r"create_all\(|command\.upgrade|alembic\W+upgrade|generate_schemas|create_tables?\(")


def plan_schema(draft: ProjectDraft, files: Files, containers: Sequence[Container], recipe: JobCommands | None) -> None:
    settings, manage = layout.pytest_settings(files), layout.manage_script(files)
    roots = [*draft.project.import_roots, *settings.get("PYTHONPATH", "").split(), posixpath.dirname(manage or "")]
    draft.update(import_roots=[root for root in dict.fromkeys(roots) if root not in ("", ".")])
    if "--cov" in settings.get("ADDOPTS", ""):
        _add_option(draft, "pytest", "--no-cov")
    if not draft.project.databases:
        return
    if not (draft.has("schema_files") or draft.has("migrate")):
        draft.update(schema_is_detected=True)
        _detect_schema(draft, files, containers, recipe)
    if re.fullmatch(rf".*{DJANGO} migrate\b.*", draft.project.migrate or "") and (django := _django(draft, files)):
        _keep_test_database(draft, files, django, settings.get("ADDOPTS", ""))


def engine_of_schema(files: Files, entry: str) -> Engine:
    folder = re.split(r"[*?\[]", posixpath.normpath(entry))[0]
    texts = (files.text(path) for path in [entry, *files.paths] if path.startswith(folder) and path.endswith(".sql"))
    return engine_of_sql(texts)


def _detect_schema(
    draft: ProjectDraft, files: Files, containers: Sequence[Container], recipe: JobCommands | None
) -> None:
    project = draft.project
    if recipe and recipe.migrate:
        _follow_ci(draft, recipe)
        return
    in_containers = [path for each in containers for path in each.init_files if _defines_tables(files, path)]
    candidates = [*in_containers, *layout.schema_candidates(files)]
    # Where there are several, migrations are taken to be for the most usual database.
    main = next(each for each in dialects() if each.engine in project.engines)
    django = _django(draft, files) if main.django_vendor else None
    is_application = layout.manage_script(files) is not None
    has_sql = any(engine_of_schema(files, each) == main.engine for each in candidates)
    if django and (is_application or not has_sql):
        draft.offer(_FOUND, migrate=f"{django} migrate --noinput --run-syncdb")
    else:
        draft.offer(_FOUND, migrate=layout.migrate_of(files))
    migrated = main.engine if draft.has("migrate") else None
    chosen: list[str] = []
    for engine in (engine for engine in project.engines if engine != migrated):
        fitting = [each for each in candidates if len(project.engines) == 1 or engine_of_schema(files, each) == engine]
        chosen += [each for each in fitting if each in in_containers] or fitting[:1]
    draft.offer(_FOUND, schema_files=list(dict.fromkeys(chosen)))
    if _tests_start_empty(draft, files, containers, main):
        draft.update(test=f"{main.empty_database}{draft.project.test}")
    if draft.project.migrate or chosen:
        # Test fixtures often create what the schema needs, and here the schema is built without them.
        draft.update(provision=[*project.provision, *main.extension_commands(files.python_texts(tests=True))])


def _follow_ci(draft: ProjectDraft, recipe: JobCommands) -> None:
    """Steps that only give psql a glob's files name a schema. Any others are run as CI runs them."""
    folder, steps = draft.project.path, recipe.migrate
    if all("psql" in step.values for step in steps) and any(map(_sql_glob, steps)):
        names = ((step, value.removeprefix("--file=")) for step in steps for value in step.values)
        paths = (WORKSPACE / step.folder / name for step, name in names if name.endswith(".sql"))
        draft.offer(recipe.job.source, schema_files=[posixpath.relpath(path, WORKSPACE / folder) for path in paths])
    else:
        draft.offer(recipe.job.source, migrate="\n".join(in_folder(_in_its_loop(step), folder) for step in steps))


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
    has_schema = own_files or (project.migrate and not re.search(DJANGO, project.migrate))
    if not (project.test and has_schema and dialect.empty_database) or project.provision:
        return False
    names = [posixpath.basename(each) for each in own_files]

    def builds_tables(test: str) -> bool:
        loads_them = (
            ".sql" in test
            and not any(other.signs.word in test for other in dialects() if other is not dialect)
            and any(re.search(rf"""{re.escape(name)}/?["']""", test) for name in names)
        )
        return loads_them or _BUILDS_TABLES.search(test) is not None

    return any(map(builds_tables, files.python_texts(tests=True))) and not any(each.init_files for each in containers)


def _django(draft: ProjectDraft, files: Files) -> str | None:
    """How to run Django's commands under the settings that the tests use."""
    test = draft.project.test or ""
    named = re.search(r"--(?:settings|ds)[= ](\S+)", test)
    module = named[1] if named else draft.project.env.get("DJANGO_SETTINGS_MODULE")
    module = module or layout.pytest_settings(files).get("DJANGO_SETTINGS_MODULE")
    manage = layout.manage_script(files)
    if not (module or manage):
        defaults = (
            re.search(r"""DJANGO_SETTINGS_MODULE["']\]?\s*[,=]\s*["']([\w.]+)""", text)
            for text in files.python_texts(tests=True)
        )
        module = next((match[1] for match in defaults if match), None)
    if module:
        draft.update(env=draft.project.env | {"DJANGO_SETTINGS_MODULE": module.strip("'\"")})
    return f"python {shlex.quote(manage)}" if manage else "python -m django" if module else None


def _keep_test_database(draft: ProjectDraft, files: Files, django: str, pytest_options: str) -> None:
    options = f"{draft.project.test} {pytest_options}"
    if re.search(r"--no-?migrations|--create-db", options):
        return
    if re.search(rf"{DJANGO} test\b", options):
        _add_option(draft, rf"{DJANGO} test", "--keepdb")
    elif "DJANGO_SETTINGS_MODULE" in draft.project.env and "pytest-django" in mentioned_packages(files):
        _add_option(draft, "pytest", "--reuse-db")
    else:
        return
    draft.update(django=django)


def _add_option(draft: ProjectDraft, runner: str, option: str) -> None:
    if (test := draft.project.test) and option not in test:
        draft.update(test=re.sub(rf"(?<![\w/.=-])({runner})(?=$|[\s);])", rf"\1 {option}", test))


def _defines_tables(files: Files, entry: str) -> bool:
    paths = (path for path in [entry, *files.paths] if path.startswith(entry) and path.endswith(".sql"))
    return any(re.search(r"(?i)CREATE\s+TABLE", files.text(path)) for path in paths)
