"""Reads which PostgreSQL a project needs from its container image, or from its schema.

The official image sorts by en_US.utf8, and one without a version in its tag is the newest. Syntax that only a newer
server has, such as a virtual column, asks for that server. Only the major version is matched, and databases are always
in UTF-8.
"""

import re
from collections.abc import Callable, Iterable

from harness.dialects.installation import BY_CODE_POINT, Collation, ServerNeeds

_IMAGE_EXTENSIONS = {"postgis": "postgis", "pgvector": "vector", "timescale": "timescaledb", "paradedb": "pg_search"}
_LAST_VERSIONS = {"ankane/pgvector": "15"}
"""For images that are no longer updated, and whose tags do not tell."""
_OFFICIAL_LOCALE = "en_US.utf8"
_INITDB_OPTION = re.compile(r"""--([a-z-]+)[= ]+["']*([\w.@=;-]{1,60})""", re.ASCII)

_DUMPED_FROM = re.compile(r"^-- Dumped from database version (\d\d?)(?!\d)", re.MULTILINE)
_DUMPED_DATABASE = re.compile(r"^CREATE DATABASE .{1,200} WITH TEMPLATE = template0 (.{1,500});", re.MULTILINE)
_DUMPED_OPTION = re.compile(r"(\w+) = '?([\w.@=;-]{1,60})", re.ASCII)
_SINCE_18 = re.compile(r"(?i)\)\s{0,20}(?:VIRTUAL|NOT ENFORCED)\s{0,20}[,;)]|WITHOUT OVERLAPS\s{0,20}\)")
_CALLS_UUIDV7 = re.compile(r"(?i)DEFAULT uuidv7\(")
_DEFINES_UUIDV7 = re.compile(r"(?i)FUNCTION (?:\w+\.)?uuidv7\(")
# Also looked for in migrations that are code, where the SQL is quoted or stands behind one of Django's operations.
_CREATED_EXTENSION = re.compile(
    r"""(?i:CREATE\s{1,20}EXTENSION\s{1,20}(?:IF NOT EXISTS\s{1,20})?)\\?["']?([\w-]+)"""
    r"""|CreateExtension\((?:name=)?["']([\w-]+)|\b(Vector)Extension\("""
)


def needs_of_image(image: str, tag: str, variable: Callable[..., str]) -> ServerNeeds:
    version = re.search(r"pg(\d+)", tag) or re.match(r"(9\.\d|[1-9]\d)(?!\d)", tag)
    arguments = variable("POSTGRES_INITDB_ARGS", "POSTGRESQL_INITDB_ARGS").replace("--no-locale", "--locale=C")
    options = dict(_INITDB_OPTION.findall(arguments))
    if "alpine" in tag or "timescale" in image:
        # Alpine's C library sorts by code point whatever the locale is called. Timescale's other images ask for that.
        options = {name: value for name, value in options.items() if name not in ("lc-collate", "lc-ctype")}
        options["locale"] = BY_CODE_POINT
    elif "locale" not in options:
        for category in ("LC_COLLATE", "LC_CTYPE"):
            name = category.lower().replace("_", "-")
            options.setdefault(name, variable("LC_ALL", category, "LANG") or _OFFICIAL_LOCALE)
    return ServerNeeds(
        version[1] if version else _LAST_VERSIONS.get(image.removeprefix("docker.io/")),
        frozenset(name for word, name in _IMAGE_EXTENSIONS.items() if word in image),
        _collation(options),
    )


def needs_of_schema(texts: Iterable[str]) -> ServerNeeds:
    """A dump names its server's version, and with `--create` its collation. Its header may be older than its text."""
    needs, has_own_uuidv7 = ServerNeeds(), False
    for text in texts:
        has_own_uuidv7 |= bool(_DEFINES_UUIDV7.search(text))
        is_for_18 = _SINCE_18.search(text) or (_CALLS_UUIDV7.search(text) and not has_own_uuidv7)
        header = _DUMPED_FROM.search(text[:2000])
        version = max(int(header[1]) if header else 0, 18 if is_for_18 else 0)
        database = _DUMPED_DATABASE.search(text[:5000]) if header else None
        options = _DUMPED_OPTION.findall(database[1]) if database else []
        needs |= ServerNeeds(
            str(version) if version else None,
            frozenset("".join(names).lower() for names in _CREATED_EXTENSION.findall(text)),
            _collation({name.lower().replace("_", "-"): value for name, value in options}) if options else None,
        )
    return needs


def _collation(options: dict[str, str]) -> Collation:
    """From the options of initdb."""
    locale, provider = options.get("locale", BY_CODE_POINT), options.get("locale-provider")
    order, characters = options.get("lc-collate", locale), options.get("lc-ctype", locale)
    if provider not in ("icu", "builtin"):
        return Collation(order=order, characters=characters)
    own = options.get(f"{provider}-locale", order)
    return Collation(
        order=order, characters=characters, provider="icu" if provider == "icu" else "builtin", provider_locale=own
    )
