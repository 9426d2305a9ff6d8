"""Recognises Node's commands in a CI job, and turns them into a project's setup, builds, linters and variables."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from harness.languages.javascript import LANGUAGE
from harness.languages.javascript.installers import manager_pins
from harness.languages.javascript.manifests import INSTALL_SCRIPTS, Package, package_at, workspace_of
from harness.languages.javascript.scripts import BUILD_SCRIPT, INSTALLS, MANAGERS, SCRIPT_NAME, TEST_RUNNER, TEST_SCRIPT
from harness.languages.toolchain import CommandRole
from harness.migrations import TOOLS
from harness.project.ci.commands import JobCommands, all_of, in_folder, read_commands, without_options
from harness.project.ci.expressions import UNKNOWN
from harness.project.ci.shell import Command
from harness.project.ci.workflows import WorkflowJob, WorkflowStep
from harness.project.draft import ProjectDraft
from harness.project.files import Files

_MANAGER = f"(?:{'|'.join(MANAGERS)})"
_RUNS_A_FILE = r"(?:node|tsx|ts-node(?:-esm)?|vite-node|jiti) (?:\S+ )*?\S*"
_ROLES: dict[CommandRole, str] = {
    "test": rf"(?:{TEST_RUNNER})(?! (?:--version|bench|list)\b)|{_MANAGER} run {TEST_SCRIPT.pattern}$",
    "lint": r"(?:eslint|standard|ts-standard|xo|oxlint|biome (?:ci|check|lint))(?: |$)|(?:tsc|tsgo)\b.* --noEmit",
    "install": rf"{_MANAGER}(?: -\S+)*$|{_MANAGER} (?:\S+ )*?(?:{'|'.join(INSTALLS)})(?: |$)",
    "migrate": rf"{_RUNS_A_FILE}(?:migrat|seed)|(?:{_RUNS_A_FILE})?(?:{'|'.join(t.command.pattern for t in TOOLS)})"
    r"|(?:knex seed:run|prisma db (?:push|seed)|drizzle-kit push|sequelize(?:-cli)? db:migrate(?!:)"
    r"|mikro-orm\S* migration:up|(?:db-migrate|graphile-migrate) (?:up|migrate))",
    "provision": rf"{_RUNS_A_FILE}(?:init|create|setup)[\w-]*(?:[dD]b|[dD]atabases?)\b",
    "build": rf"{_MANAGER} run (?:{BUILD_SCRIPT.pattern})$"
    r"|(?:tsc|tsup|tsdown|babel|swc|nest build|prisma generate)(?: |$)",
}
_CHECKS_TYPES = re.compile(r"type|lint|check|tsc")
_GATES = re.compile(
    r"--(?:no-)?coverage|--collectCoverage|--bail|-b$|--(?:test-)?shard|--watch|--changed|--onlyChanged"
    r"|--(?:experimental-)?test-coverage|--check-coverage"
)
_VALUED_GATES = re.compile(
    r"--(?:test-)?shard|--coverage(?:Reporters|Directory|\.(?:reporter|provider))|--changedSince"
)
_WRITES = re.compile(r"--(?:write|apply|fix|cache|output-file)")
_WRITES_TO = re.compile(r"--(?:cache-location|output-file)")
_STEERS_A_TOOL = re.compile(r"(?i)(?:npm|pnpm|yarn|turbo|nx|corepack)_\w+|NODE_AUTH_TOKEN|HUSKY")
_BUILDS_A_SITE = re.compile(r"\b(?:(?:next|nuxt|astro|ng|remix|react-router|react-scripts|docusaurus|storybook) build)")
_GENERATES = re.compile(r"\b(?:prisma generate|tsc|tsup|tsdown|run build)\b")


def role_of(command: Command) -> CommandRole | None:
    role = next((role for role, pattern in _ROLES.items() if re.match(pattern, command.text)), None)
    checks_types = command.words[0] == "tsc" and _CHECKS_TYPES.search(command.env.get(SCRIPT_NAME, ""))
    return "lint" if checks_types else role


def without_gates(command: Command) -> Command:
    env = {name: value for name, value in command.env.items() if not _STEERS_A_TOOL.fullmatch(name)}
    return without_options(replace(command, env=env), _GATES, _VALUED_GATES)


def script_job(repository: Files, folder: str, script: str) -> JobCommands | None:
    """What running a package's script would do."""
    job = WorkflowJob(posixpath.normpath(f"{folder}/package.json"), "", {}, 1, True)
    job.steps.append(WorkflowStep(f"npm run {script}", folder, {}))
    with repository.bounded(job.workflow):
        return read_commands(repository, job, LANGUAGE, None)
    return None


def follow_ci(draft: ProjectDraft, repository: Files, job: JobCommands) -> dict[str, str]:
    path, source = draft.project.path, job.job.source
    workspace = workspace_of(repository, path)
    root, tested = workspace.root.folder, [package_at(repository, each.folder) for each in job.tests]
    involved = {root, path, *(each.folder for each in (*tested, *workspace.needed_by(tested)))}
    locked = {each.folder for each in job.installs if each.text.startswith("npm ci")}
    # A Makefile often installs once more, which after `npm ci` only takes time.
    needed = (each for each in job.installs if not (each.text == "npm install" and each.folder in locked))
    installs = [in_folder(each, root) for each in needed if _is_for_the_project(each, involved)]
    if installs and not draft.has("setup"):
        draft.offer(source, setup="\n".join(dict.fromkeys(installs)), setup_folder=root)
    builds = [each for each in job.builds if not _builds_a_site(repository, each)]
    draft.offer(
        source,
        version=job.version,
        installers=manager_pins(repository, root, job.job),
        lint=lint_command([each for each in job.lint if each.folder in involved], path),
        prepare=list(dict.fromkeys(in_folder(each, path) for each in (*job.prepare, *builds))),
    )
    draft.update(has_builds=bool(builds))
    # CI applies Prisma's SQL with an engine that has to be downloaded. We load the files, and seeds need them first.
    if all("seed" in each.text for each in job.migrate):
        job.migrate.clear()
    return dict(job.tests[0].env)


def lint_command(linters: list[Command], folder: str) -> str | None:
    """With the variables that steer them, and without the options that would change files."""
    commands = []
    for linter in (each for each in linters if UNKNOWN not in each.text):
        steering = [f"{name}={shlex.quote(value)}" for name, value in linter.env.items() if name.startswith("ESLINT_")]
        words = without_options(linter, _WRITES, _WRITES_TO).words
        commands.append(in_folder(linter.with_words(*steering, *words), folder))
    return all_of(commands) if commands else None


def generating_scripts(packages: list[Package]) -> Iterator[Command]:
    """An install runs these too, but what they make of the base's code must not serve another tree."""
    for package in packages:
        for name in (name for name in INSTALL_SCRIPTS if _GENERATES.search(package.scripts.get(name, ""))):
            yield Command(["npm", "run", name], package.folder, {})


def _is_for_the_project(install: Command, folders: set[str]) -> bool:
    is_global = not {"-g", "--global"}.isdisjoint(install.words)
    return install.folder in folders and UNKNOWN not in install.text and not is_global


def _builds_a_site(repository: Files, build: Command) -> bool:
    """That takes minutes and often the network, and no test of the database needs it."""
    script = package_at(repository, build.folder).scripts.get(build.values[-1], "")
    return bool(_BUILDS_A_SITE.search(script)) or (
        "vite build" in script and repository.has(f"{build.folder}/index.html")
    )
