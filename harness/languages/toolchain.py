"""How a language's projects are recognised, read from their CI, and given an environment."""

from __future__ import annotations

import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from harness.languages.registry import DEFAULT_LANGUAGE, language_named

if TYPE_CHECKING:
    from harness.dialects.dialect import Dialect
    from harness.project.ci.commands import JobCommands
    from harness.project.ci.shell import Command
    from harness.project.ci.workflows import WorkflowJob
    from harness.project.draft import ProjectDraft
    from harness.project.environment import Environment
    from harness.project.files import Files
    from harness.project.plan import Project
    from harness.workspace.checkout import Checkout
    from harness.workspace.sandbox import Mount
    from harness.workspace.tree import Tree

CommandRole = Literal["test", "task runner", "lint", "install", "provision", "migrate", "build"]


@dataclass(frozen=True)
class Interpreter:
    version: str
    program: Path
    packages: Sequence[str] = ()
    """Those of conda-forge that have it, if this machine does not. `program` is then relative to their prefix."""


@dataclass(frozen=True)
class SetupPlan:
    """How a project's setup command is run, so that it fills a new environment."""

    command: Sequence[str]
    variables: Mapping[str, str]
    mounts: Sequence[Mount]
    afterwards: Sequence[str] = ()
    """A command that inspects the result, without the network."""
    products: Sequence[str] = ()
    """Patterns for the files that the setup writes among the code, and that the code needs."""


class Toolchain(ABC):
    """The methods stand in the order of their use: manifests, CI, the project's plan, and its environment."""

    interpreter_name: str
    version_key: str
    """The key of the configuration file that names the interpreter's version."""
    markers: tuple[str, ...]
    """The names of the files that make a folder a project."""
    test_file: str
    """A pattern for the name of a file of tests."""
    dependency_file: re.Pattern[str]
    builds_tables: re.Pattern[str]
    """Matches a test that creates the schema itself, and so needs an empty database."""
    joins_jobs = False
    """Whether a project's tests are commonly spread over several scripts and CI jobs, as a workspace's are."""

    @abstractmethod
    def dependencies_in(self, path: str, text: str) -> list[object] | None:
        """Of a manifest that holds other settings too, the part that installs something. None for any other file."""

    @abstractmethod
    def mentioned_packages(self, files: Files) -> set[str]:
        """Perhaps more than the project depends on."""

    def project_folder(self, files: Files, folder: str) -> str:
        """Of the project to which a command in that folder belongs."""
        while folder != "." and not any(files.has(f"{folder}/{marker}") for marker in self.markers):
            folder = posixpath.dirname(folder) or "."
        return folder

    def is_auxiliary(self, files: Files) -> bool:
        """Whether it counts only in a repository that has no other project, as a front end does."""
        return False

    @abstractmethod
    def version_in(self, files: Files, job: WorkflowJob) -> str | None:
        """The version of the language that a CI job sets up."""

    @abstractmethod
    def version_merit(self, version: str | None) -> tuple[bool, int]:
        """For choosing among CI jobs: whether that version is at hand, and a score that breaks ties."""

    @abstractmethod
    def program_name(self, word: str) -> str:
        """A command's first word in its usual spelling, such as without a folder or a version."""

    @abstractmethod
    def unwrap(self, command: Command, files: Files, job: JobCommands) -> Iterable[Command | str] | None:
        """What a wrapper or task runner does, as plain commands and scripts to read. None for any other program."""

    @abstractmethod
    def role_of(self, command: Command) -> CommandRole | None: ...

    @abstractmethod
    def without_gates(self, command: Command) -> Command:
        """Without coverage thresholds, which fail a partial run, and options that shard the tests or stop early."""

    @abstractmethod
    def job_without_ci(self, repository: Files, files: Files, path: str) -> JobCommands | None:
        """What the project's task runner would do to test it."""

    @abstractmethod
    def follow_ci(self, draft: ProjectDraft, repository: Files, files: Files, job: JobCommands) -> dict[str, str]:
        """Offer the job's version, setup, linter and preparation. Returns the variables that the tests should get."""

    @abstractmethod
    def follow_layout(self, draft: ProjectDraft, repository: Files, files: Files) -> None:
        """Offer what the project's files suggest for its version, setup and tests."""

    def is_framework_application(self, files: Files) -> bool:
        """Whether a framework, and no SQL that the project may also hold, builds its schema."""
        return False

    @abstractmethod
    def framework_migration(self, draft: ProjectDraft, repository: Files, files: Files, dialect: Dialect) -> str | None:
        """The command with which the project's framework or scripts would build that database's schema."""

    def gives_tests_a_database(self, migrate: str) -> bool:
        """Whether that command is a framework's, which makes another database for the tests."""
        return False

    def reuse_schema(self, draft: ProjectDraft, files: Files) -> None:
        """Have the tests use the schema that is built already, where they would build it again."""
        return

    def test_database_command(self, project: Project) -> str | None:
        """What copies the migrated database to where such tests look for it."""
        return None

    def user_environment(self, project: Project, checkout: Checkout, allowed: Sequence[str]) -> Environment | None:
        """One that the user prepared. `allowed` are those that the operator offers to any repository."""
        return None

    def own_environment(self, reason: str) -> Environment:
        """Querywright's own, for a project that needs nothing installed."""
        return language_named(DEFAULT_LANGUAGE).toolchain.own_environment(reason)

    @abstractmethod
    def minimal_setup(self, project: Project) -> str | None:
        """For a project without a setup, whose tests `own_environment` cannot run."""

    @abstractmethod
    def interpreter(self, project: Project) -> Interpreter:
        """What a new environment is made with: the project's own version."""

    @abstractmethod
    def nearest_interpreter(self, project: Project) -> Interpreter:
        """Of those on this machine, for when the project's own cannot be fetched."""

    @abstractmethod
    def environment_at(self, prefix: Path, interpreter: Interpreter) -> Environment:
        """The one that the project's setup builds in that folder."""

    def setup_inputs(self, project: Project, tree: Tree, paths: Sequence[str]) -> dict[str, str]:
        """For each of those files that the setup may read, a text that changes whenever what it installs may."""
        return {path: tree.files[path].blob for path in paths}

    @abstractmethod
    def takes_setting(self, project: Project, name: str) -> bool:
        """Whether the setup needs that one of the operator's settings. It should meet no other registry's secrets."""

    @abstractmethod
    def setup_plan(
        self, project: Project, prefix: Path, interpreter: Interpreter, programs: Path, settings: Mapping[str, str]
    ) -> SetupPlan:
        """`programs` is an empty folder at the head of the PATH. `settings` are the operator's, such as indexes."""
