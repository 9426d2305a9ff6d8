"""Which files run where no database is: in a browser, an app, or a program of its own that has no driver.

Such code can only send requests, as any client can. Every rule here needs a positive sign, and any doubt rules it out.
"""

import functools
import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from harness.languages.javascript import SUFFIXES
from harness.languages.javascript.manifests import MANIFEST, Package
from harness.languages.references import References
from harness.project.files import table
from harness.workspace.change import FileChange

_CODE = (*SUFFIXES, ".vue", ".svelte", ".astro")
_USER_INTERFACES = frozenset(
    "react-dom react-native vue svelte solid-js preact lit jquery alpinejs htmx.org astro vitepress mintlify "
    "@angular/core @docusaurus/core ember-source".split()
)
_DATABASE_LIKE = re.compile(
    r"sql|postgr|prisma|knex|kysely|drizzle|slonik|sequelize|objection|supabase|clickhouse|database|pglite|electric"
    r"|(?:type|mikro-)orm|(?<![a-z])(?:pg|db|orm)(?![a-z])|migrat|payload|keystone|directus|strapi|medusa"
)
_SQL = re.compile(
    r"\b(?:SELECT\b[^;]{1,300}?\bFROM|INSERT INTO|DELETE FROM|UPDATE \S+ SET|(?:CREATE|ALTER|DROP) TABLE)\b"
    r"""|["'`]\s*(?:select [\w*][^;"'`]{0,300}? from \w+ (?:where|order by|join)|select \* from"""
    r"|insert into|delete from \w+ where)\b"
    r"|\bpsql\b|postgres(?:ql)?://"
)
_IMPORT = re.compile(
    r"""\b(?P<types>(?:import|export) type\b[^;"']*?)?\b(?:from|import|require)\s*\(?\s*["'](?P<name>[^"'\s]+)["']"""
)
_OWN_MODULE = re.compile(r"[.~#$]|@/")
_LISTS_PACKAGES = re.compile(r"(?:^|/)(?:package(?:-lock)?\.json|pnpm-lock\.yaml|yarn\.lock|bun\.lockb?)$")
_SERVED_FOLDER = re.compile(r"(?:^|.*?/)(?:static|public|assets)/")
_FOR_THE_CLIENT = re.compile(r"""(?>(?:\s+|//[^\n]*|/\*.*?\*/)*)["']use client["']""", re.DOTALL)


def why_apart(path: str, file: FileChange | None, references: References) -> str:
    """`references` has the patched code, so a file that had to do with a database before is ruled out here."""
    if path.lower().endswith((".sql", ".prisma")) or (
        file and any(_names_a_database(path, each) for each in (file.before, file.after))
    ):
        return ""
    return _packages(references).why_apart(path)


def may_send_statements(path: str, references: References) -> bool:
    return _packages(references).may_send(path)


def _names_a_database(path: str, text: str) -> bool:
    if posixpath.basename(path) == MANIFEST:
        return any(map(_DATABASE_LIKE.search, _package(path, text).dependencies))
    libraries = (name for name in _imports_in(text) if not _OWN_MODULE.match(name))
    return any(map(_DATABASE_LIKE.search, libraries)) or bool(_SQL.search(text))


def _imports_in(text: str) -> list[str]:
    return [found["name"] for found in _IMPORT.finditer(text) if not found["types"]]


def _package(path: str, text: str) -> Package:
    with suppress(ValueError, RecursionError):
        return Package(posixpath.dirname(path), table(json.loads(text)))
    return Package(posixpath.dirname(path), {})


@functools.lru_cache(2)
def _packages(references: References) -> "_Packages":
    return _Packages(references.texts)


class _Packages:
    def __init__(self, texts: Mapping[str, str]) -> None:
        manifests = (_package(path, text) for path, text in texts.items() if posixpath.basename(path) == MANIFEST)
        self._texts, self._by_folder = texts, {each.folder: each for each in manifests}
        self._by_name = {each.name: each for each in self._by_folder.values() if each.name}
        self._imports = functools.cache(lambda path: _imports_in(texts[path]))

    def why_apart(self, path: str) -> str:
        package = self._holding(path)
        if (
            _LISTS_PACKAGES.search(path)
            and self._clients
            and self._clients | self._workspaces == self._by_folder.keys()
        ):
            return "It names packages of which none has a way to a database."
        if package and package.folder in self._clients and not self._is_served_by_another_language(path, package):
            return f"It belongs to {package.name or package.folder or 'a package'}, which has no way to a database."
        if not path.endswith(_CODE):
            return ""
        if (served := _SERVED_FOLDER.match(path)) and not self._is_joined_to_other_code(served[0]):
            return "It is a script that is served to browsers."
        # With one of these, a browser queries the database itself.
        has_direct_access = package and any(
            re.search("supabase|postgrest|electric|pglite", each) for each in package.dependencies
        )
        return (
            "It runs in the browser."
            if _FOR_THE_CLIENT.match(self._texts.get(path, "")) and not has_direct_access
            else ""
        )

    def may_send(self, path: str) -> bool:
        package = self._holding(path)
        return not package or package.folder in self._senders

    def _holding(self, path: str) -> Package | None:
        while path not in self._by_folder and path not in ("", "/"):
            path = posixpath.dirname(path)
        return self._by_folder.get(path)

    def _is_served_by_another_language(self, path: str, package: Package) -> bool:
        """A package.json beside a server in another language speaks for no more than the scripts."""
        is_mixed = package.folder in self._mixed
        return is_mixed and not (path.endswith(_CODE) or posixpath.basename(path) == MANIFEST)

    @functools.cached_property
    def _mixed(self) -> set[str]:
        others = (path for path in self._texts if path.endswith((".py", ".go", ".rb", ".php", ".ex", ".rs", ".sql")))
        return {package.folder for package in map(self._holding, others) if package} | {""}

    @functools.cached_property
    def _uses(self) -> dict[str, set[str]]:
        """By folder, the packages that each one imports."""
        uses = {folder: set[str]() for folder in self._by_folder}
        for path in self._texts:
            if path.endswith(_CODE) and (package := self._holding(path)):
                uses[package.folder].update(self._packages_imported(path))
            elif re.search(r"(?:^|/)[jt]sconfig[\w.]*\.json$", path) and (package := self._holding(path)):
                uses[package.folder].update(self._packages_behind_aliases(path))
        return uses

    @functools.cached_property
    def _senders(self) -> set[str]:
        """The folders of the packages that have a database, or that use one that has."""
        packages = self._by_folder.items()
        found = {folder for folder, each in packages if any(map(_DATABASE_LIKE.search, each.dependencies))}
        for path, text in self._texts.items():
            package = path.endswith(_CODE) and self._holding(path)
            if package and package.folder not in found and _names_a_database(path, text):
                found.add(package.folder)
        # A front end often names the server's package for its types alone, so here only imports count.
        while more := {folder for folder, used in self._uses.items() if used & found} - found:
            found |= more
        return found

    @functools.cached_property
    def _connected(self) -> set[str]:
        """With the packages that those use."""
        named = {
            folder: {self._by_name[name].folder for name in each.dependencies & self._by_name.keys()}
            for folder, each in self._by_folder.items()
        }
        connected = set(self._senders)
        while more := {each for folder in connected for each in self._uses[folder] | named[folder]} - connected:
            connected |= more
        return connected

    @functools.cached_property
    def _clients(self) -> set[str]:
        """The folders of the other front ends and programs."""
        return {
            folder
            for folder, each in self._by_folder.items()
            if folder not in self._connected
            and (each.dependencies & _USER_INTERFACES or (folder and "bin" in each.manifest))
        }

    @property
    def _workspaces(self) -> set[str]:
        return {folder for folder, each in self._by_folder.items() if "workspaces" in each.manifest} - self._connected

    def _packages_imported(self, path: str) -> Iterator[str]:
        for name in self._imports(path):
            own_name = "/".join(name.split("/")[: 1 + name.startswith("@")])
            if package := self._holding(_beside(path, name)) if name.startswith(".") else self._by_name.get(own_name):
                yield package.folder

    def _packages_behind_aliases(self, path: str) -> Iterator[str]:
        aliases = re.search(r'"paths"\s*:\s*\{[^}]*', self._texts[path])
        places = (_beside(path, each) for each in re.findall(r'"(\.\./[^"]*)"', aliases[0] if aliases else ""))
        return (package.folder for package in map(self._holding, places) if package)

    def _is_joined_to_other_code(self, folder: str) -> bool:
        """Code that a server runs may lie in a folder of such a name, as its public routes do."""
        name = posixpath.basename(folder.rstrip("/"))
        for path in (path for path in self._texts if path.endswith(_CODE)):
            if path.startswith(folder):
                if any(self._leads_out(path, each, folder) for each in self._imports(path)):
                    return True
            elif name in self._texts[path] and any(name in each.split("/") for each in self._imports(path)):
                return True
        return False

    def _leads_out(self, path: str, imported: str, folder: str) -> bool:
        if imported.startswith("."):
            return not _beside(path, imported).startswith(folder)
        return bool(_OWN_MODULE.match(imported)) or imported.startswith("node:") or imported in self._by_name


def _beside(path: str, relative: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), relative))
