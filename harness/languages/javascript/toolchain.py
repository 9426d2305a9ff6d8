"""Node's packaging: npm, pnpm and Yarn, their workspaces, and the scripts in package.json."""

import re

from harness.core.package_settings import PROXY_VARIABLE, is_for_npm
from harness.dialects.dialect import Dialect
from harness.languages.javascript import ci, dependencies, installers, layout, manifests, scripts, versions
from harness.languages.toolchain import Toolchain
from harness.project.ci.commands import JobCommands
from harness.project.draft import ProjectDraft
from harness.project.files import Files
from harness.project.plan import Project


class NodeToolchain(Toolchain):
    interpreter_name = "Node.js"
    version_key = "node"
    markers = (manifests.MANIFEST,)
    test_file = layout.TEST_FILE
    dependency_file = dependencies.DEPENDENCY_FILE
    builds_tables = re.compile(
        r"\b(?:migrate(?:\.latest|ToLatest|Up)?|runMigrations|synchronize)\("
        r"|\b(?:prisma (?:migrate (?:deploy|reset)|db push)|drizzle-kit (?:migrate|push))\b"
    )
    joins_jobs = True

    dependencies_in = staticmethod(dependencies.dependencies_in)
    mentioned_packages = staticmethod(manifests.mentioned_packages)
    project_folder = staticmethod(manifests.project_folder)
    version_in = staticmethod(versions.version_in)
    version_merit = staticmethod(versions.version_merit)
    program_name = staticmethod(scripts.program_name)
    unwrap = staticmethod(scripts.unwrap)
    role_of = staticmethod(ci.role_of)
    without_gates = staticmethod(ci.without_gates)
    follow_layout = staticmethod(layout.follow_layout)
    interpreter = staticmethod(versions.interpreter)
    nearest_interpreter = staticmethod(versions.nearest_interpreter)
    environment_at = staticmethod(installers.built_environment)
    setup_inputs = staticmethod(dependencies.setup_inputs)
    setup_plan = staticmethod(installers.setup_plan)

    def is_auxiliary(self, files: Files) -> bool:
        return not manifests.uses_a_database(files)

    def job_without_ci(self, repository: Files, files: Files, path: str) -> JobCommands | None:
        return layout.test_job(repository, path)

    def follow_ci(self, draft: ProjectDraft, repository: Files, files: Files, job: JobCommands) -> dict[str, str]:
        return ci.follow_ci(draft, repository, job)

    def framework_migration(self, draft: ProjectDraft, repository: Files, files: Files, dialect: Dialect) -> str | None:
        return layout.migration_command(draft, repository)

    def takes_setting(self, project: Project, name: str) -> bool:
        return is_for_npm(name) or name.startswith("SSL_CERT_") or bool(PROXY_VARIABLE.fullmatch(name))

    def minimal_setup(self, project: Project) -> str:
        return "true"  # The project's version of Node.js may have to be fetched.


TOOLCHAIN = NodeToolchain()
