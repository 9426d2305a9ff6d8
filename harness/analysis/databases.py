"""Private servers with a project's schema, each started when a statement first needs it."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field

from harness.checks.database.schemas import Schemas
from harness.core.budget import DEFAULT_SECONDS
from harness.core.engines import DEFAULT_ENGINE
from harness.core.errors import QuerywrightError
from harness.core.records import Engine, Finding
from harness.core.settings import Settings
from harness.dialects.database import Database
from harness.dialects.registry import dialect_of, engine_of_sql
from harness.evidence.deadline import Deadline
from harness.evidence.risks.experiments import put_to_the_test
from harness.evidence.risks.suspicion import Suspicion
from harness.project import Config, PreparedProject, Project
from harness.project.installations import Installations
from harness.project.provider import open_environment, project_cache
from harness.project.schemas import schema_paths
from harness.workspace.checkout import Checkout
from harness.workspace.limits import ResourceLimits
from harness.workspace.sandbox import Sandbox


@dataclass
class ScratchDatabases:
    checkout: Checkout
    config: Config
    settings: Settings
    progress: Callable[[str], None]
    stack: ExitStack
    _places: dict[tuple[str, Engine], Database | QuerywrightError] = field(default_factory=dict)
    _seconds_spent: float = 0.0

    def test(self, suspicion: Suspicion, project: Project, engine: Engine) -> Finding | None:
        """Raises `QuerywrightError` where that shows nothing either way. Building a schema is not on the clock."""
        if (seconds_left := (self.config.limits.max_seconds or DEFAULT_SECONDS) - self._seconds_spent) <= 0:
            raise QuerywrightError("The time limit was reached. Name a folder or a file.")
        place, started = self._place(project, engine), time.monotonic()
        try:
            return put_to_the_test(suspicion, place, Deadline(seconds_left))
        finally:
            self._seconds_spent += time.monotonic() - started

    def _place(self, project: Project, engine: Engine) -> Database:
        if (key := (project.path, engine)) not in self._places:
            try:
                self._places[key] = self._start(self._only(project, engine), engine)
            except QuerywrightError as error:
                self._places[key] = error
        if isinstance(place := self._places[key], QuerywrightError):
            raise place
        return place

    def _start(self, project: Project, engine: Engine) -> Database:
        if not (project.engines and project.has_schema):
            raise QuerywrightError(
                f"No {dialect_of(engine).title} schema was found. Set `schema` or `migrate` in .querywright.toml."
            )
        sandbox, cache, limits = Sandbox.required(self.settings), project_cache(self.settings), self.config.limits
        self.stack.callback(cache.prune)
        environment = project.toolchain.own_environment("only schema files are loaded")
        if project.migrate:
            provided = open_environment(project, self.checkout, sandbox, self.settings, self.progress)
            environment = self.stack.enter_context(provided)
        self.progress(f"Starting {dialect_of(engine).title} with the project's schema")
        room = ResourceLimits(limits.memory_mb, limits.processes, limits.disk_mb)
        installations = Installations(project, self.checkout.base, self.settings, self.progress, self.stack)
        prepared = PreparedProject(project, self.checkout, sandbox, cache, environment, room, installations)
        return Schemas(prepared, self.stack).database(self.checkout.base, engine)

    def _only(self, project: Project, engine: Engine) -> Project:
        """The project without its other engine, and without what only its commands need."""

        def engine_of(entry: str) -> Engine:
            paths = schema_paths(Project(path=project.path, schema_files=[entry]), self.checkout.base)
            texts = (text.decode(errors="replace") for text in self.checkout.base.read_many(paths).values())
            return engine_of_sql(texts)

        files = [entry for entry in project.schema_files if len(project.engines) == 1 or engine_of(entry) == engine]
        if project.migrate and (len(project.engines) == 1 or not files):
            return project
        databases = [database for database in project.databases if database.engine == engine]
        provision = project.provision if engine == DEFAULT_ENGINE or len(project.engines) == 1 else []
        kept = {"databases": databases, "schema_files": files, "provision": provision}
        return project.model_copy(update={**kept, "migrate": None, "django": None, "prepare": [], "redis": []})
