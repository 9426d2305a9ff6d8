"""Database servers that the user supplies, or that a CI run names, and what may be done with them.

A run gets a new database if the role may create one, or else a new schema, or else the supplied database as it stands,
which is a gap. The evidence engines start from the project's schema and never from the server's rows. No ClickHouse
login can be confined, since grants do not keep a dictionary's source or a table's engine from calling other hosts.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from harness.core.errors import QuerywrightError
from harness.core.records import Engine
from harness.core.settings import Settings
from harness.dialects.errors import NotConfinedError
from harness.dialects.registry import dialect_of, dialects
from harness.dialects.supplied import SuppliedServer
from harness.project.discovery import discover, in_ci
from harness.project.draft import ProjectDraft
from harness.project.installations import server_needs
from harness.project.plan import Project
from harness.project.schemas import schema_paths
from harness.workspace.checkout import Checkout
from harness.workspace.tree import Tree

_MOST_ATTEMPTS = 4


@contextmanager
def open_supplied(
    project: Project, checkout: Checkout, settings: Settings
) -> Iterator[tuple[Project, dict[Engine, SuppliedServer]]]:
    """The plan, fitted to the supplied servers, and those servers.

    A supplied server lies outside the sandbox. So the project's code runs on one only through a login that cannot
    reach beyond it, and otherwise on a private server, unless the settings give up that protection.
    """
    found = find_supplied(project, checkout.source, settings)
    draft, usable = ProjectDraft(_with_databases(project, found)), {}
    with ExitStack() as stack:
        for engine, server in found.items():
            runs_code = server.disposable and engine in draft.project.engines
            try:
                if runs_code and not settings.unconfined_servers:
                    extensions = sorted(server_needs(draft.project, engine, checkout.base).extensions)
                    server = stack.enter_context(server.confined(extensions, has_schema=project.has_schema))
                usable[engine] = server
            except NotConfinedError as reason:
                draft.note(
                    f"The supplied {dialect_of(engine).title} ({server.source}) runs no tests, since they would have a "
                    f"way out of the sandbox: {reason}. If that server is cut off from the network and holds nothing "
                    "of value, set QUERYWRIGHT_UNCONFINED_SERVERS=1."
                )
        _fit_to_servers(draft, checkout.base, usable)
        yield draft.project, usable


def find_supplied(project: Project, source: Path, settings: Settings) -> dict[Engine, SuppliedServer]:
    """Outside CI nothing but the settings' own URLs is contacted, since a discovered address may be production."""
    found = {
        each.engine: each.supplied(url, each.url_variable, disposable=settings.disposable)
        for each in dialects()
        if (url := each.supplied_url(settings))
    }
    # Declaring one's own URL disposable says nothing about a server that was merely found.
    declared = settings.disposable and not found
    candidates = (
        [each for each in discover(project, source) if each.database.engine in project.engines] if in_ci() else []
    )
    for each in candidates[:_MOST_ATTEMPTS]:
        if (engine := each.database.engine) not in found:
            with suppress(QuerywrightError):
                disposable = each.is_ci_service or declared
                found[engine] = dialect_of(engine).supplied(each.url, each.database.source, disposable=disposable)
    return found


def _with_databases(project: Project, supplied: Mapping[Engine, SuppliedServer]) -> Project:
    """A project that names no database has those that were supplied."""
    unnamed = [
        dialect_of(engine).default_address.model_copy(update={"is_provided": each.disposable})
        for engine, each in supplied.items()
    ]
    return project.model_copy(update={"databases": project.databases or unnamed})


def _fit_to_servers(draft: ProjectDraft, tree: Tree, supplied: Mapping[Engine, SuppliedServer]) -> None:
    """Take from the plan what the servers at hand cannot do, and note the gaps that follow."""
    leased = {engine: each for engine, each in supplied.items() if each.disposable and engine in draft.project.engines}
    for each in leased.values():
        _fit_to_lease(draft, tree, each)
    for dialect in (each for each in dialects(draft.project.engines) if each.is_optional and each.engine not in leased):
        try:
            dialect.version()
        except QuerywrightError as error:
            draft.note(f"Tests and cases ran without {dialect.title}. {error}")
            databases = draft.project.databases
            kept = (
                db.model_copy(update={"is_provided": False}) if db.engine == dialect.engine else db for db in databases
            )
            draft.update(databases=list(kept))


def _fit_to_lease(draft: ProjectDraft, tree: Tree, supplied: SuppliedServer) -> None:
    dialect = dialect_of(supplied.engine)
    if test := draft.project.test:
        draft.update(test=test.removeprefix(dialect.empty_database))
    if dialect.django_vendor and (test := draft.project.test):
        # A database kept from one test environment would give the next the wrong schema.
        draft.update(test=test.replace(" --keepdb", " --noinput").replace(" --reuse-db", ""), django=None)
    if supplied.may_create == "database":
        return
    names_public = any("public." in tree.text(path) for path in schema_paths(draft.project, tree))
    if supplied.may_create == "nothing" or names_public:
        draft.update(schema_files=[], migrate=None)
    if not draft.project.has_schema:
        draft.note(
            f"The supplied {dialect_of(supplied.engine).title} role cannot create databases, so all runs share "
            f"{supplied.database} as it stands, and no change to the schema is applied to it."
        )
