"""Keeps untrusted code inside a supplied PostgreSQL server, which has a network and files that the sandbox has not.

No filter on statements could do that, since SQL can build any statement at run time. So the server's own privileges
do it: the code gets a role for which the catalog shows no way out.
"""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo

from harness.core.errors import QuerywrightError
from harness.dialects.database import scratch_name
from harness.dialects.postgresql.server import Postgres

# Only a superuser may create these, though their functions give other roles nothing beyond the database.
HARMLESS_EXTENSIONS = (
    "vector", "postgis", "postgis_topology", "postgis_tiger_geocoder", "timescaledb", "earthdistance", "bloom",
    "moddatetime", "pg_stat_statements",
)  # fmt: skip

# Each query names what the session's role could use. It can become any role of which it is a member.
_OWN_ROLES = "WITH own AS (SELECT * FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER'))"
_IN_THE_SERVER = f"""{_OWN_ROLES}
SELECT format('it has the rights of %I', rolname) FROM own
WHERE rolname IN ('pg_execute_server_program', 'pg_read_server_files', 'pg_write_server_files',
                  'pg_create_subscription', 'pg_read_all_data')
UNION ALL
SELECT format('the role %I has %s', rolname, attribute)
FROM own, LATERAL (VALUES ('SUPERUSER', rolsuper), ('CREATEROLE', rolcreaterole), ('REPLICATION', rolreplication))
  AS attributes(attribute, held)
WHERE held
UNION ALL
SELECT format('it can copy the template %I, which cannot be inspected', datname) FROM pg_database
WHERE datname <> 'template0' AND (datistemplate OR datdba IN (SELECT oid FROM own))
  AND NOT (datallowconn AND has_database_privilege(oid, 'CONNECT'))
"""
_IN_PARAMETERS = f"""{_OWN_ROLES}
SELECT format('it may set %s', parname) FROM pg_parameter_acl, own
WHERE has_parameter_privilege(own.oid, parname, 'SET, ALTER SYSTEM')
"""
# Objects below 16384 come with the server, which grants its own functions on files to nobody.
# A function that runs as another run's ordinary role gives no more than this one has.
_IN_A_DATABASE = f"""{_OWN_ROLES}
SELECT 'it may use the foreign data wrapper ' || fdwname FROM pg_foreign_data_wrapper AS wrapper, own
WHERE has_foreign_data_wrapper_privilege(own.oid, wrapper.oid, 'USAGE')
UNION ALL
SELECT 'it may use the foreign server ' || srvname FROM pg_foreign_server AS server, own
WHERE has_server_privilege(own.oid, server.oid, 'USAGE')
UNION ALL
SELECT 'there is the foreign table ' || ftrelid::regclass FROM pg_foreign_table
UNION ALL
SELECT 'it may call ' || coalesce('the extension ' || extname, routine.oid::regproc::text)
FROM pg_proc AS routine
JOIN pg_language AS language ON language.oid = prolang
LEFT JOIN pg_depend ON (classid, objid, deptype) = ('pg_proc'::regclass, routine.oid, 'e')
LEFT JOIN pg_extension AS extension ON extension.oid = refobjid
WHERE CASE WHEN routine.oid < 16384 THEN proname ~ '^(lo_(im|ex)port|pg_(read(_binary)?|stat)_file|pg_ls_dir)$'
           WHEN extname IS NOT NULL THEN extname <> ALL (%s)
                AND extname NOT IN (SELECT name FROM pg_available_extension_versions WHERE trusted)
           ELSE prokind <> 'a' AND NOT lanpltrusted AND prosrc !~ '^(multi)?range_constructor[0-9]$'
                OR prosecdef AND proowner NOT IN (SELECT oid FROM own)
                   AND proowner::regrole::text !~ '^querywright_[0-9a-f]{{12}}$' END
  AND (prorettype IN ('trigger'::regtype, 'event_trigger'::regtype)
       OR EXISTS (SELECT FROM own WHERE has_function_privilege(own.oid, routine.oid, 'EXECUTE')))
"""
_OPEN_DATABASES = "SELECT datname FROM pg_database WHERE datallowconn AND has_database_privilege(oid, 'CONNECT')"
_MAY_CONNECT = "SELECT has_database_privilege(%s, current_database(), 'CONNECT')"
_EXTENSIONS_FOR_SUPERUSERS = """
SELECT DISTINCT name FROM pg_available_extension_versions WHERE name = ANY (%s) AND superuser AND NOT trusted
"""
# A sequence that belongs to a column follows its table, and an extension's objects stay the superuser's.
_USERS_OBJECTS = """
SELECT kind, name FROM (
  SELECT 'SCHEMA', oid::regnamespace::text, tableoid, oid FROM pg_namespace
  WHERE nspname !~ '^pg_|^information_schema$'
  UNION ALL
  SELECT 'TABLE', oid::regclass::text, tableoid, oid FROM pg_class
  WHERE oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'S')
  UNION ALL
  SELECT 'ROUTINE', oid::regprocedure::text, tableoid, oid FROM pg_proc
  WHERE oid >= 16384 AND prolang IN (SELECT oid FROM pg_language WHERE lanpltrusted)
  UNION ALL
  SELECT 'TYPE', oid::regtype::text, tableoid, oid FROM pg_type WHERE oid >= 16384 AND typtype IN ('e', 'd')
) AS objects(kind, name, catalog, id)
WHERE NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid) = (catalog, id) AND (deptype = 'e'
                  OR deptype IN ('a', 'i') AND id IN (SELECT seqrelid FROM pg_sequence)))
"""
_HOLDS_OBJECTS = """
SELECT DISTINCT datname FROM pg_shdepend JOIN pg_database ON oid = dbid
WHERE refclassid = 'pg_authid'::regclass AND refobjid = %s::regrole
"""


@dataclass(frozen=True)
class OrdinaryRole:
    server: Postgres
    """The same server and database, logged in as the role."""
    template: str
    """A database of the role's, to be copied for each use."""


def way_out(server: Postgres) -> str | None:
    """How the server's role could reach the server's network, files or programs, or None if it could not."""
    with _catalog(server) as catalog:
        queries = [_IN_THE_SERVER, *([_IN_PARAMETERS] if catalog.info.server_version >= 150000 else [])]
        for query in queries:
            if found := catalog.execute(query).fetchone():
                return str(found[0])
        for (name,) in catalog.execute(_OPEN_DATABASES).fetchall():
            try:
                with _catalog(server, name) as inside:
                    found = inside.execute(_IN_A_DATABASE, [list(HARMLESS_EXTENSIONS)]).fetchone()
            except (QuerywrightError, psycopg.OperationalError):
                # Another run may have just dropped it.
                if (name,) in catalog.execute(_OPEN_DATABASES).fetchall():
                    return f"the database {name} cannot be inspected"
            if found:
                return f"in the database {name}, {found[0]}"
    return None


def is_superuser(server: Postgres) -> bool:
    with server.connect() as connection:
        return connection.info.parameter_status("is_superuser") == "on"


@contextmanager
def ordinary_role(superuser: Postgres, extensions: Sequence[str], source: str = "template0") -> Iterator[OrdinaryRole]:
    """A new role that may create databases and nothing more. It is dropped afterwards, with all that it made.

    Its template is a copy of the database `source`, with those of the extensions that it could not create itself.
    """
    name, password = scratch_name(), secrets.token_hex(24)
    role = sql.Identifier(name)
    with _catalog(superuser) as admin:
        admin.execute(sql.SQL("CREATE ROLE {} LOGIN CREATEDB BYPASSRLS PASSWORD {}").format(role, password))
    try:
        with _catalog(superuser) as admin:
            # Only where it is needed, since two runs that grant at once get in each other's way.
            if admin.execute(_MAY_CONNECT, [name]).fetchone() != (True,):
                supplied = sql.Identifier(admin.info.dbname)
                admin.execute(sql.SQL("GRANT CONNECT ON DATABASE {} TO {}").format(supplied, role))
            admin.execute(sql.SQL("CREATE DATABASE {0} OWNER {0} TEMPLATE {1}").format(role, sql.Identifier(source)))
            conninfo = make_conninfo(superuser.conninfo, user=name, password=password, dbname=admin.info.dbname)
        _fill_template(superuser, name, extensions)
        yield OrdinaryRole(Postgres(conninfo), name)
    finally:
        # The server is disposable, so one that has gone away must not cost the run its result.
        with suppress(QuerywrightError, psycopg.Error):
            _drop_role(superuser, name)


def _fill_template(superuser: Postgres, name: str, extensions: Sequence[str]) -> None:
    with _catalog(superuser, name) as admin:
        for kind, quoted_name in admin.execute(_USERS_OBJECTS).fetchall():
            admin.execute(f"ALTER {kind} {quoted_name} OWNER TO {name}".encode())
    with superuser.connect(name) as admin:
        wanted = [each for each in extensions if each in HARMLESS_EXTENSIONS]
        for (extension,) in admin.execute(_EXTENSIONS_FOR_SUPERUSERS, [wanted]).fetchall():
            admin.execute(sql.SQL("CREATE EXTENSION IF NOT EXISTS {} CASCADE").format(sql.Identifier(extension)))


def _drop_role(superuser: Postgres, name: str) -> None:
    role = sql.Identifier(name)
    with _catalog(superuser) as admin:
        admin.execute(sql.SQL("ALTER ROLE {} NOLOGIN").format(role))
        admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s", [name])
        for (owned,) in admin.execute("SELECT datname FROM pg_database WHERE datdba = %s::regrole", [name]).fetchall():
            admin.execute(sql.SQL("ALTER DATABASE {} IS_TEMPLATE false").format(sql.Identifier(owned)))
            admin.execute(sql.SQL("DROP DATABASE {} WITH (FORCE)").format(sql.Identifier(owned)))
        for database in {admin.info.dbname, *(other for (other,) in admin.execute(_HOLDS_OBJECTS, [name]))}:
            with _catalog(superuser, database) as inside:
                inside.execute(sql.SQL("DROP OWNED BY {} CASCADE").format(role))
        admin.execute(sql.SQL("DROP ROLE {}").format(role))


@contextmanager
def _catalog(server: Postgres, database: str | None = None) -> Iterator[psycopg.Connection]:
    """A connection on which no name can resolve to something that untrusted code has left behind."""
    with server.connect(database) as connection:
        connection.execute("SET search_path = pg_catalog")
        yield connection
