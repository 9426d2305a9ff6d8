"""What package.json files say: a package's scripts and dependencies, and the workspace that it belongs to."""

import fnmatch
import posixpath
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from harness.migrations import Migrations
from harness.project.effort import spend
from harness.project.files import Files, items, table
from harness.project.testing import belongs_to_tests

MANIFEST = "package.json"
DATABASE_PACKAGES = (
    "pg", "postgres", "pg-promise", "slonik", "knex", "kysely", "drizzle-orm", "typeorm", "sequelize", "@prisma/client",
    "@mikro-orm/core", "@clickhouse/client",
)  # fmt: skip
INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "prepare")

DEPENDENCY_KEYS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")


@dataclass(frozen=True)
class Package:
    folder: str
    manifest: dict[str, Any]

    @property
    def name(self) -> str:
        return str(self.manifest.get("name", ""))

    @property
    def scripts(self) -> dict[str, str]:
        return {name: text for name, text in table(self.manifest, "scripts").items() if isinstance(text, str)}

    @property
    def dependencies(self) -> set[str]:
        return {name for key in DEPENDENCY_KEYS for name in table(self.manifest, key)}


@dataclass(frozen=True)
class Workspace:
    """Packages that are installed together. A package by itself is one without members."""

    root: Package
    members: list[Package]

    @property
    def packages(self) -> list[Package]:
        return [self.root, *self.members]

    def needed_by(self, packages: Iterable[Package]) -> list[Package]:
        """The members that they depend on, directly or not, each after those that it needs."""
        ordered, seen = list[Package](), set[str]()

        def visit(package: Package) -> None:
            spend(len(self.members))
            wanted = package.dependencies
            for member in self.members:
                if member.name in wanted and member.name not in seen:
                    seen.add(member.name)
                    visit(member)
                    ordered.append(member)

        for each in packages:
            visit(each)
        return ordered


def package_at(files: Files, folder: str) -> Package:
    """The nearest one, as npm looks for it."""
    folder = next((each for each in _upwards(folder) if files.has(f"{each}/{MANIFEST}")), ".")
    return Package(folder, files.json(f"{folder}/{MANIFEST}"))


def workspace_of(files: Files, folder: str) -> Workspace:
    own = package_at(files, folder)
    for root in (package_at(files, each) for each in _upwards(own.folder)):
        members = _members(files, root)
        if members and own.folder in (each.folder for each in (root, *members)):
            return Workspace(root, members)
    return Workspace(own, [])


def project_folder(files: Files, folder: str) -> str:
    """A workspace is one project, since its members share a database, unless several have migrations of their own."""
    own, workspace = package_at(files, folder), workspace_of(files, folder)
    migrations = Migrations(files)
    paths = (path for path in files.paths if "migrat" in path or path.endswith(".sql"))
    found = [path for path in paths if not belongs_to_tests(path) and path in migrations] if workspace.members else []
    owners = {each.folder for each in workspace.members if any(path.startswith(f"{each.folder}/") for path in found)}
    return own.folder if len(owners) > 1 else workspace.root.folder


def mentioned_packages(files: Files) -> set[str]:
    return {name for package in workspace_of(files, ".").packages for name in package.dependencies}


def uses_a_database(files: Files) -> bool:
    return not mentioned_packages(files).isdisjoint(DATABASE_PACKAGES)


def _members(files: Files, root: Package) -> list[Package]:
    listed = root.manifest.get("workspaces")
    for_pnpm = files.yaml(posixpath.normpath(f"{root.folder}/pnpm-workspace.yaml")).get("packages")
    patterns = [str(each) for each in items(for_pnpm or table(listed).get("packages", listed))]
    if not patterns:
        return []
    spend(len(files.paths) + 50 * len(patterns))
    folders = (posixpath.dirname(path) for path in files.paths if path.endswith(f"/{MANIFEST}"))

    def is_listed(folder: str) -> bool:
        matching = [each for each in patterns if _matches(folder, posixpath.join(root.folder, each.lstrip("!")))]
        return bool(matching) and not any(each.startswith("!") for each in matching)

    return [package_at(files, each) for each in folders if each != root.folder and is_listed(each)]


def _matches(folder: str, pattern: str) -> bool:
    pattern = posixpath.normpath(pattern)
    return fnmatch.fnmatchcase(folder, pattern) and ("**" in pattern or folder.count("/") == pattern.count("/"))


def _upwards(folder: str) -> list[str]:
    parts = [part for part in posixpath.normpath(folder).split("/") if part != "."]
    return ["/".join(parts[:count]) or "." for count in range(len(parts), -1, -1)]
