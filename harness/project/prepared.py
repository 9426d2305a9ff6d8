"""Provides test environments for one project: its environment, and fresh databases with the schema of a given tree."""

import functools
import json
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.core.errors import QuerywrightError, ToolError
from harness.core.records import Engine
from harness.core.settings import Settings
from harness.core.text import one_line
from harness.dialects.database import ServedDatabase
from harness.dialects.dialect import ServerSpec
from harness.dialects.installation import ServerInstallation
from harness.dialects.private import PrivateServer
from harness.dialects.probe import READ_ONLY, ProbeResult
from harness.dialects.registry import dialect_of
from harness.dialects.supplied import SuppliedServer
from harness.project.builds import BuiltCopies
from harness.project.config import FILE_NAME, Config
from harness.project.environment import PRODUCTS_FOLDER, WORKSPACE, Environment, PatchedEnvironment
from harness.project.failures import LOG_BYTES, cause_in, keep_log
from harness.project.installations import Installations
from harness.project.mismatches import mismatches
from harness.project.plan import Project
from harness.project.provider import environment_key, open_environment, project_cache
from harness.project.redis import private_redis
from harness.project.sandbox_spec import SpecMaker
from harness.project.schemas import (
    SchemaError,
    build_schema,
    create_databases,
    only_adds_migrations,
    schema_inputs,
    schema_paths,
)
from harness.project.supplied import open_supplied
from harness.project.test_env import TestEnvironment, run_sql
from harness.workspace.cache import Cache, fingerprint
from harness.workspace.checkout import Checkout
from harness.workspace.copies import fresh_copy
from harness.workspace.files import Folder
from harness.workspace.limits import ResourceLimits
from harness.workspace.process import Completed
from harness.workspace.sandbox import Mount, Sandbox
from harness.workspace.scratch import scratch_folder, server_parent
from harness.workspace.tree import Tree

PRIVATE = "private"
"""As a probe's database: the project's own schema, even though a server was supplied."""

_PREPARE_SECONDS = 300
_GAPS_FILE = "gaps.json"
_NOT_PERMITTED = re.compile(r"permission denied|must be (?:superuser|owner)")


@dataclass
class PreparedProject:
    """Safe to use from several threads at once."""

    project: Project
    checkout: Checkout
    sandbox: Sandbox
    cache: Cache
    environment: Environment
    limits: ResourceLimits
    installations: Installations
    gaps: list[str] = field(default_factory=list)
    """Where what is provided differs from what the project's CI has."""
    supplied: Mapping[Engine, SuppliedServer] = field(default_factory=dict)
    kept: ExitStack = field(default_factory=ExitStack)
    """What lasts until the prepared project closes."""
    shelf: Path | None = None
    """Where a stopped server's data waits for the next one."""
    patched: PatchedEnvironment | None = None
    """Takes the place of `environment` for code that has the dependencies of an approved patch."""
    keep_log: Callable[[str], str] = lambda _: ""
    """Stores a failed step's output, and says where."""
    _failed_steps: dict[str, str] = field(default_factory=dict)
    _templates: dict[str, str] = field(default_factory=dict)
    _template_turn: threading.Lock = field(default_factory=threading.Lock)
    migrate_seconds: float = 3600
    """Long for the base's schema. A patch's is built inside the round, which lowers this."""
    _builds: BuiltCopies = field(default_factory=BuiltCopies)
    _test_turn: threading.Lock = field(default_factory=threading.Lock)

    @contextmanager
    def test_env(self, tree: Tree, *, root: Path | None = None) -> Iterator[TestEnvironment]:
        """A fresh copy of the tree, or the caller's own copy in `root`, with fresh databases of the tree's schema."""
        with ExitStack() as stack:
            yield stack.enter_context(self._test_env(tree, root, self._servers_with_schema(stack, tree)))

    @property
    def is_private(self) -> bool:
        """Whether all its servers are ours: thrown away afterwards, and open to a superuser."""
        return not self._leased

    @property
    def for_engines(self) -> "PreparedProject":
        """Itself, unless private servers must take the place of supplied ones that the engines cannot use."""
        unfit = [
            each for each in self._leased if not self.supplied[each].serves_engines(has_schema=self.project.has_schema)
        ]
        fit = {engine: each for engine, each in self.supplied.items() if engine not in unfit}
        return replace(self, supplied=fit) if unfit else self

    def probe(self, tree: Tree, text: str, seconds: float, database: str | None = None) -> list[ProbeResult]:
        """Run the model's SQL, leaving no trace: read-only on a supplied server, or else on the tree's schema.

        `database` is an engine, the name of one of the project's databases, or `PRIVATE`.
        """
        named = next((each.engine for each in self.project.databases if database in (None, each.name)), database)
        for supplied in self.supplied.values():
            if named in (None, supplied.engine) and not supplied.disposable:
                return [self._with_hint(result) for result in supplied.probe(text, seconds)]
        with ExitStack() as stack:
            servers = self._servers_with_schema(stack, tree)
            return run_sql(self.project, servers, text, seconds, None if database == PRIVATE else database)

    def schema_paths(self, tree: Tree) -> list[str]:
        """The files that the tree's database schema is built from."""
        return schema_paths(self.project, tree)

    def schema_key(self, tree: Tree) -> str:
        """Equal for two trees exactly when they get the same databases."""
        project = self.project
        recipe = project.model_dump_json(include={"path", "provision", "schema_files", "migrate", "django"})
        databases = [f"{db.user} {db.name} {db.extensions}" for db in project.databases if db.is_provided]
        databases += [each.identity for each in self._installed(tree).values()]
        packages = [self._environment_key(tree), json.dumps(project.env)] if project.migrate else []
        files = [f"{path} {blob}" for path, blob in schema_inputs(project, tree).items()]
        return fingerprint(recipe, *databases, *packages, *files)

    def surroundings_key(self, tree: Tree) -> str:
        """Equal for two trees whose tests get the same packages and the same servers."""
        servers = [each.identity for each in self._installed(tree).values()]
        return fingerprint(self._environment_key(tree), str(self.environment.prefix), *servers, *self._leased)

    def provide_for(self, tree: Tree) -> None:
        """From now on, every tree's servers also have the extensions that this one's schema creates."""
        self._installed(tree)

    def warm_up(self, progress: Callable[[str], None]) -> None:
        """Build the base's schema, and note what it lacks."""
        base = self.checkout.base
        if self.project.has_schema and (self._leased or not self.cache.has("schema", self.schema_key(base))):
            progress("Building the database schema")
        with ExitStack() as stack:
            if self._leased:
                self._servers_with_schema(stack, base)
            elif image := self._image(stack, base):
                self._note(*json.loads((image / _GAPS_FILE).read_text()))

    @property
    def _leased(self) -> list[Engine]:
        return [
            engine for engine in self.project.engines if engine in self.supplied and self.supplied[engine].disposable
        ]

    def _installed(self, tree: Tree) -> dict[Engine, ServerInstallation]:
        """For each engine that no supplied server stands in for."""
        private = (engine for engine in self.project.engines if engine not in self._leased)
        found = {engine: self.installations.for_server(engine, tree) for engine in private}
        self._note(*(gap for each in found.values() for gap in each.gaps))
        return found

    def _environment_key(self, tree: Tree) -> str:
        if self.patched and self.patched.serves(tree):
            return self.patched.key
        return environment_key(self.project, self.checkout.base)

    def _with_hint(self, result: ProbeResult) -> ProbeResult:
        if self.project.engines and result.error and re.search(f"{READ_ONLY}|read-?only", result.error):
            return replace(
                result, error=f'{result.error} With the database "{PRIVATE}" you get a copy of the schema to write to.'
            )
        return result

    def _servers_with_schema(self, stack: ExitStack, tree: Tree) -> list[ServedDatabase]:
        if not self._leased:
            return self._served(stack, self._start(stack, tree, self._image(stack, tree)))
        engine, *others = self.project.engines
        can_copy = not others and dialect_of(engine).copies_databases and self.supplied[engine].may_create == "database"
        if can_copy and self.project.migrate:
            return [self._lease(stack, engine, self._template(tree))]
        return self._built_servers(stack, tree)

    def _template(self, tree: Tree) -> str:
        """A supplied server cannot start from an image, so a migrated database stays on it for the whole run."""
        key = json.dumps(schema_inputs(self.project, tree))
        with self._template_turn:
            if key not in self._templates:
                with ExitStack() as stack:
                    self._templates[key] = self._built_servers(stack, tree)[0].database.name
                    self.kept.push(stack.pop_all())
            return self._templates[key]

    def _built_servers(self, stack: ExitStack, tree: Tree) -> list[ServedDatabase]:
        private = self._start(stack, tree, None)
        servers = self._served(stack, private)
        if self.project.has_schema or self.project.provision or private:
            with self._test_env(tree, None, servers) as builder:
                self._note(*create_databases(builder, private, self._failed_step))
                self._note(*self._build_schema(builder, tree))
        return servers

    def _note(self, *gaps: str) -> None:
        self.gaps += [gap for gap in gaps if gap not in self.gaps]

    def _image(self, stack: ExitStack, tree: Tree) -> Path | None:
        if not self.project.engines:
            return None
        return stack.enter_context(self.cache.entry("schema", self.schema_key(tree), lambda to: self._build(tree, to)))

    def _build(self, tree: Tree, image: Path) -> None:
        base = self.checkout.base
        with ExitStack() as stack:
            start = self._image(stack, base) if only_adds_migrations(self.project, base, tree) else None
            private = self._start(stack, tree, start)
            test_env = stack.enter_context(self._test_env(tree, None, self._served(stack, private)))
            gaps = [] if start else create_databases(test_env, private, self._failed_step)
            gaps += self._build_schema(test_env, tree)
            for engine, server in private.items():
                server.save(image / engine)
            (image / _GAPS_FILE).write_text(json.dumps(gaps))

    def _build_schema(self, test_env: TestEnvironment, tree: Tree) -> list[str]:
        try:
            return build_schema(test_env, tree, self.migrate_seconds)
        except SchemaError as error:
            differences = [
                it for engine in self._installed(tree) for it in self.installations.differences(engine, tree)
            ]
            if self._leased and _NOT_PERMITTED.search(str(error)):
                differences.append("On a supplied server it is built by a role with fewer rights than CI's may have.")
            error.on_substitute = " ".join(differences)
            raise

    def _start(self, stack: ExitStack, tree: Tree, image: Path | None) -> dict[Engine, PrivateServer]:
        servers = {}
        for engine, installation in self._installed(tree).items():
            saved = image and image / engine
            spec = ServerSpec(self.sandbox, self.cache, saved, self.shelf, True, installation)
            servers[engine] = stack.enter_context(dialect_of(engine).start(spec))
        return servers

    def _served(self, stack: ExitStack, private: Mapping[Engine, PrivateServer]) -> list[ServedDatabase]:
        return [
            ServedDatabase(
                server.database(self.project.main_database(engine).name), server.socket, server.statement_log
            )
            if (server := private.get(engine))
            else self._lease(stack, engine)
            for engine in self.project.engines
        ]

    def _lease(self, stack: ExitStack, engine: Engine, template: str | None = None) -> ServedDatabase:
        address, has_schema = self.project.main_database(engine), self.project.has_schema
        return stack.enter_context(self.supplied[engine].lease(address, has_schema=has_schema, template=template))

    @contextmanager
    def _test_env(self, tree: Tree, root: Path | None, servers: list[ServedDatabase]) -> Iterator[TestEnvironment]:
        with ExitStack() as stack:
            folder = stack.enter_context(scratch_folder())
            # A caller that only wants the databases brings an empty folder.
            has_code = not root or any(root.iterdir())
            building, built = stack.enter_context(ExitStack()), None
            if keeps_build := self.project.has_builds and not root:
                building.enter_context(self._builds.turn(tree.id))
                built = self._builds.restore(tree.id, folder)
            code = Mount(
                root or built or stack.enter_context(fresh_copy(tree, with_bytecode=True)), WORKSPACE, writable=True
            )
            is_patched = self.patched and self.patched.serves_copy(code.source)
            environment = self.patched.environment if self.patched and is_patched else self.environment
            self._add_build_products(code.source, environment)
            exchange = Mount(folder / "exchange", Path("/run/querywright"), writable=True)
            exchange.source.mkdir()
            redis = stack.enter_context(private_redis(self.sandbox)) if self.project.redis else None
            installed = [*self._installed(tree).values(), *map(self.installations.for_clients, self._leased)]
            programs = [each.programs for each in installed if each and each.programs]
            maker = SpecMaker(self.checkout, self.sandbox, environment, self.limits, programs)
            spec = maker.spec(self.project, folder, code, exchange, servers, redis)
            turn = self._test_turn if self._leased else None
            test_env = TestEnvironment(self.project, code, exchange, self.sandbox, spec, servers, turn)
            if has_code and not built:
                self._prepare(test_env)
                if keeps_build:
                    self._builds.keep(tree.id, code.source, folder, self.kept)
            building.close()
            test_env.forget_statements()
            yield test_env

    def _prepare(self, test_env: TestEnvironment) -> None:
        for command in self.project.prepare:
            if not (done := test_env.run(command, _PREPARE_SECONDS, output_bytes=LOG_BYTES)).ok:
                self._note(self._failed_step(command, done))

    def _failed_step(self, command: str, done: Completed) -> str:
        """The gap for a step that fails. One that was stopped might succeed next time, so nothing is built on it."""
        step = f"CI's step `{one_line(command, 120)}`"
        if done.killed:
            raise QuerywrightError(f"{step} was {done.ending}.")
        if command not in self._failed_steps:
            remedy = f"If the tests need it, do its work in `test` or `migrate` in {FILE_NAME}."
            gap = f"{step} failed here: {cause_in(done.output)}. {remedy} {self.keep_log(done.output)}"
            self._failed_steps[command] = gap.rstrip()
        return self._failed_steps[command]

    def _add_build_products(self, code: Path, built: Environment) -> None:
        source = self.checkout.source
        products = {path: (source, path) for path in self.checkout.build_products}
        products |= {path: (built.prefix, f"{PRODUCTS_FOLDER}/{path}") for path in built.products}
        for path, (root, original) in products.items():
            parent = (code / path).parent
            if (parent.parent if parent.suffix == ".egg-info" else parent).is_dir():
                with suppress(ToolError):  # It is there already, or a link is in the way on either side.
                    Folder(code).copy_from(Folder(root), path, original)


@contextmanager
def prepare_project(
    project: Project,
    checkout: Checkout,
    config: Config,
    settings: Settings,
    sandbox: Sandbox,
    progress: Callable[[str], None],
    environment: Environment | None = None,
) -> Iterator[PreparedProject]:
    """Do the slow, cacheable preparation, which lies outside a round's clock: the environment and the base's schema."""
    cache = project_cache(settings)
    limits = ResourceLimits(
        config.limits.memory_mb, config.limits.processes, config.limits.disk_mb, config.limits.cores
    )
    with ExitStack() as kept:
        environment = environment or kept.enter_context(
            open_environment(project, checkout, sandbox, settings, progress)
        )
        project, supplied = kept.enter_context(open_supplied(project, checkout, settings))
        gaps = [*project.gaps, *mismatches(project, environment.version, supplied, sandbox), *environment.gaps]
        gaps += environment.lacks
        shelf = kept.enter_context(scratch_folder(server_parent()))
        installations = Installations(project, checkout.base, settings, progress, kept)
        prepared = PreparedProject(
            project, checkout, sandbox, cache, environment, limits, installations, gaps, supplied, kept, shelf
        )
        prepared.keep_log = functools.partial(keep_log, settings, "step")
        try:
            prepared.warm_up(progress)
        except SchemaError as error:
            log = keep_log(settings, "schema", error.output) if error.output else ""
            if not project.schema_is_detected:
                raise SchemaError(" ".join(filter(None, [str(error), error.on_substitute, log]))) from error
            failure = f"The schema was not built. {error} Set `schema` or `migrate` in {FILE_NAME}. {log}".rstrip()
            progress(failure)
            gaps.append(failure)
            given_up: dict[str, object] = {"schema_files": [], "migrate": None, "django": None}
            prepared.project = project.model_copy(update=given_up | {"schema_failure": failure})
            prepared.warm_up(progress)
        yield prepared
