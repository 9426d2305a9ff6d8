"""The programs that a project's private servers run."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from harness.core.engines import Engine
from harness.core.errors import QuerywrightError
from harness.core.settings import Settings
from harness.core.text import listed
from harness.dialects.installation import ServerInstallation, ServerNeeds
from harness.dialects.registry import dialect_of
from harness.project.plan import Project
from harness.project.schemas import schema_paths
from harness.workspace.tree import Tree


def server_needs(project: Project, engine: Engine, tree: Tree) -> ServerNeeds:
    """What the project's container names, and beyond that what the tree's schema does."""
    files = tree.read_many(schema_paths(project, tree)).values()
    texts = [*project.provision, project.migrate or "", *(file.decode(errors="replace") for file in files)]
    return project.main_database(engine).needs | dialect_of(engine).needs_of(texts)


@dataclass
class Installations:
    """Each is provided when it is first asked for, and stays until `kept` closes. Safe to use from several threads."""

    project: Project
    base: Tree
    settings: Settings
    progress: Callable[[str], None]
    kept: ExitStack
    _needs: dict[Engine, ServerNeeds] = field(default_factory=dict)
    _read: set[tuple[Engine, str]] = field(default_factory=set)
    _provided: dict[tuple[Engine, ServerNeeds], ServerInstallation] = field(default_factory=dict)
    _turn: threading.Lock = field(default_factory=threading.Lock)

    def for_server(self, engine: Engine, tree: Tree) -> ServerInstallation:
        """Once a patch has asked for an extension the base has it too, so that its migration can be tried there."""
        with self._turn:
            for each in (self.base, tree):
                if (engine, each.id) not in self._read:
                    self._needs[engine] = self._widened(engine, server_needs(self.project, engine, each))
                    self._read.add((engine, each.id))
            return self._provide(engine, self._needs[engine])

    def differences(self, engine: Engine, tree: Tree) -> list[str]:
        """Why the tree's server may refuse a schema that the project's own would take."""
        found = self.for_server(engine, tree)
        if found.is_substitute:
            return list(found.gaps)
        before, after = (server_needs(self.project, engine, each).extensions for each in (self.base, tree))
        # One that only the base's schema names has been done without so far.
        lacks = found.lacks & {*self.project.main_database(engine).extensions, *(after - before)}
        remedy = f"Supply one with {dialect_of(engine).url_variable} and QUERYWRIGHT_DISPOSABLE=1."
        return [f"The server lacks the extension {listed(sorted(lacks))}. {remedy}"] if lacks else []

    def for_clients(self, engine: Engine) -> ServerInstallation | None:
        """Any version's programs, for commands that reach a supplied server."""
        with self._turn, suppress(QuerywrightError):
            return self._provide(engine, ServerNeeds())
        return None

    def _widened(self, engine: Engine, needs: ServerNeeds) -> ServerNeeds:
        if not (known := self._needs.get(engine)):
            return needs
        if (wider := known | ServerNeeds(needs.version, needs.extensions)) == known:
            return known
        return wider | ServerNeeds(self._provide(engine, known).version.partition(".")[0])

    def _provide(self, engine: Engine, needs: ServerNeeds) -> ServerInstallation:
        if (engine, needs) not in self._provided:
            installing = dialect_of(engine).install(needs, self.settings, self.progress)
            self._provided[engine, needs] = self.kept.enter_context(installing)
        return self._provided[engine, needs]
