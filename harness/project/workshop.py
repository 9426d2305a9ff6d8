"""Provides benches for one project: its environment, and fresh databases with the schema of a given tree."""

import fnmatch
import posixpath
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from psycopg import sql

from harness.core.errors import QuerywrightError
from harness.core.settings import Settings
from harness.core.text import one_line
from harness.databases.postgres import SUPERUSER, PrivatePostgres, postgres_version, private_postgres
from harness.databases.probe import ProbeResult
from harness.databases.schema import load_postgres_schema, read_schema
from harness.project.bench import Bench
from harness.project.config import Config
from harness.project.environment import WORKSPACE, Environment, open_environment
from harness.project.plan import Project
from harness.workspace.cache import Cache, fingerprint
from harness.workspace.checkout import Checkout
from harness.workspace.limits import Limits
from harness.workspace.sandbox import Cell, Forward, Mount, Sandbox
from harness.workspace.scratch import scratch_folder
from harness.workspace.tree import Tree

_MIGRATE_SECONDS = 3600


class SchemaError(QuerywrightError):
    """A tree's schema files or migrations do not build a database."""


@dataclass
class Workshop:
    """Safe to use from several threads at once."""

    project: Project
    checkout: Checkout
    sandbox: Sandbox
    cache: Cache
    environment: Environment
    limits: Limits
    gaps: list[str] = field(default_factory=list)
    """Where what is provided differs from what the project's CI has."""

    @contextmanager
    def bench(self, tree: Tree, *, root: Path | None = None) -> Iterator[Bench]:
        """A fresh copy of the tree, or the caller's own copy in `root`, with fresh databases of the tree's schema."""
        with ExitStack() as stack:
            image = None
            if self.project.databases:
                key = self.schema_key(tree)
                image = stack.enter_context(self.cache.entry("schema", key, lambda to: self._build_schema(tree, to)))
            yield stack.enter_context(self._bench(tree, root, image))

    def probe(self, tree: Tree, text: str, seconds: float, database: str | None = None) -> list[ProbeResult]:
        """Run the model's SQL against the tree's schema, leaving no trace."""
        with scratch_folder() as no_code, self.bench(tree, root=no_code) as bench:
            return bench.run_sql(text, seconds, database)

    def schema_paths(self, tree: Tree) -> list[str]:
        """The files that the tree's database schema is built from."""
        if self.project.migrate:
            return [path for path in tree.files if "migrat" in path or "alembic" in path]
        patterns = [posixpath.normpath(f"{self.project.path}/{pattern}") for pattern in self.project.schema_files]
        return [
            p for pattern in patterns for p in tree.files if fnmatch.fnmatch(p, pattern) or p.startswith(pattern + "/")
        ]

    def schema_key(self, tree: Tree) -> str:
        """Equal for two trees exactly when they get the same databases."""
        blobs = [f"{path} {tree.files[path].blob}" for path in self.schema_paths(tree)]
        return fingerprint(postgres_version(), self.project.model_dump_json(), *blobs)

    def _build_schema(self, tree: Tree, image: Path) -> None:
        database = self.project.databases[0]
        with self._bench(tree, None, None) as bench:
            assert bench.postgres
            with bench.postgres.connect() as admin:
                if database.user != SUPERUSER:
                    admin.execute(sql.SQL("CREATE ROLE {} LOGIN SUPERUSER").format(sql.Identifier(database.user)))
                admin.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(database.name)))
            if self.project.migrate:
                if not (done := bench.run(self.project.migrate, _MIGRATE_SECONDS)).ok:
                    raise SchemaError(f"`{self.project.migrate}` failed: {one_line(done.output[-300:])}")
            elif paths := self.schema_paths(tree):
                try:
                    load_postgres_schema(
                        bench.postgres, database.name, read_schema([bench.code.source / p for p in paths])
                    )
                except QuerywrightError as error:
                    raise SchemaError(str(error).replace(f"{bench.code.source}/", "")) from error
            bench.postgres.save(image)

    @contextmanager
    def _bench(self, tree: Tree, root: Path | None, image: Path | None) -> Iterator[Bench]:
        with ExitStack() as stack:
            folder = stack.enter_context(scratch_folder())
            code = Mount(root or folder / "code", WORKSPACE, writable=True)
            if root is None:
                tree.write_to(code.source)
            for path in self.checkout.build_products:
                if (code.source / path).parent.is_dir() and not (code.source / path).exists():
                    shutil.copy2(self.checkout.source / path, code.source / path)
            exchange = Mount(folder / "exchange", Path("/run/querywright"), writable=True)
            exchange.source.mkdir()
            postgres = None
            if self.project.databases:
                postgres = stack.enter_context(
                    private_postgres(self.sandbox, self.cache, image=image, log_statements=True)
                )
            cell = self._cell(folder, code, exchange, postgres)
            bench = Bench(self.project, code, exchange, self.sandbox, cell, postgres)
            bench.forget_statements()
            yield bench

    def _cell(self, scratch: Path, code: Mount, exchange: Mount, postgres: PrivatePostgres | None) -> Cell:
        workdir = self.sandbox.inside(code) / self.project.path
        env = {**self.environment.variables, "PYTHONPATH": f"{workdir}:{workdir}/src", "CI": "true"}
        forwards, url = [], ""
        if postgres:
            database = self.project.databases[0]
            port = self.sandbox.port(database.port)
            forwards.append(Forward(port, postgres.socket))
            url = f"postgresql://{quote(database.user)}:{quote(database.password)}@localhost:{port}/{quote(database.name)}"
            env |= {"DATABASE_URL": url, "PGHOST": "localhost", "PGPORT": str(port), "PGUSER": database.user}
            env |= {"PGPASSWORD": database.password, "PGDATABASE": database.name}
        env |= {name: value.replace("{postgres_url}", url) for name, value in self.project.env.items()}
        history = Mount(self.checkout.base.store.folder, WORKSPACE / ".git")
        mounts = [code, exchange, history, *self.environment.mounts]
        return Cell(scratch, mounts, workdir, env, forwards, limits=self.limits)


@contextmanager
def open_workshop(
    project: Project,
    checkout: Checkout,
    config: Config,
    settings: Settings,
    sandbox: Sandbox,
    progress: Callable[[str], None],
) -> Iterator[Workshop]:
    """Do the slow, cacheable preparation, which lies outside a round's clock: the environment and the base's schema."""
    cache = Cache(settings.cache_folder)
    limits = Limits(config.limits.memory_mb, config.limits.processes, config.limits.disk_mb)
    with open_environment(project, checkout, sandbox, cache) as environment:
        workshop = Workshop(project, checkout, sandbox, cache, environment, limits)
        if project.databases and not cache.has("schema", workshop.schema_key(checkout.base)):
            progress("Building the database schema")
            with workshop.bench(checkout.base):
                pass
        yield workshop
