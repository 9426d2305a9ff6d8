"""Gets the PostgreSQL that a project needs: this machine's if it is the right one, or else conda-forge's."""

import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from harness.core.errors import QuerywrightError
from harness.core.settings import Settings
from harness.dialects.installation import LATEST, Collation, ServerInstallation, ServerNeeds
from harness.dialects.postgresql.locales import compiled_locales
from harness.dialects.postgresql.version import has_extension, installed_programs, version_of
from harness.workspace.cache import Cache, fingerprint
from harness.workspace.conda import NoSuchPackageError, conda_prefix
from harness.workspace.sandbox import Sandbox

OLDEST, NEWEST = 13, 18
_PACKAGES = {"vector": "pgvector", "postgis": "postgis"}
"""The extensions that can be fetched. Those of PostgreSQL's own contrib come with the server."""
_PROVIDERS_SINCE = {"libc": OLDEST, "icu": 15, "builtin": 17}
_ABSENT = "conda-absent"

Progress = Callable[[str], None]


@contextmanager
def install_postgres(needs: ServerNeeds, settings: Settings, progress: Progress) -> Iterator[ServerInstallation]:
    extensions = sorted({name.partition("_")[0] for name in needs.extensions} & _PACKAGES.keys())
    wanted = NEWEST if needs.version == LATEST else int(float(needs.version)) if needs.version else None
    what = ServerNeeds(str(wanted or ""), frozenset(extensions)).described("PostgreSQL")
    with ExitStack() as stack:
        try:
            programs, cause = _programs(stack, wanted, extensions, settings, progress)
        except QuerywrightError as error:
            if not (usable := [each for each in installed_programs() if _major(each) >= OLDEST]):
                raise QuerywrightError(f"This machine lacks {what}. {error}") from error
            programs, cause = usable[0], str(error)
        lacks = frozenset(name for name in needs.extensions if not has_extension(programs, name))
        found = ServerInstallation(version_of(programs), programs, lacks=lacks)
        if cause:
            lacking = "".join(f" without {name}" for name in extensions if not has_extension(programs, name))
            gap = f"{what} is needed, and only {found.version}{lacking} could be had. {cause}"
            found = replace(found, gaps=(gap,), is_substitute=True)
        yield _sorting_by(stack, found, needs.collation, settings, progress) if needs.collation else found


def _programs(
    stack: ExitStack, wanted: int | None, extensions: Sequence[str], settings: Settings, progress: Progress
) -> tuple[Path, str]:
    """The nearest version that has the extensions, and why it is not the wanted one, if so."""
    suitable = [each for each in installed_programs() if all(has_extension(each, name) for name in extensions)]
    own = {_major(each): each for each in suitable if _major(each) >= OLDEST}
    if own and (wanted is None or wanted in own):
        return own[wanted or max(own)], ""
    cause = "" if OLDEST <= (wanted or NEWEST) <= NEWEST else f"Versions {OLDEST} to {NEWEST} can be provided."
    # A newer server is likelier than an older one to take all that the project does.
    for major in range(max(OLDEST, min(wanted or NEWEST, NEWEST)), NEWEST + 1):
        try:
            return own.get(major) or _fetched(stack, major, extensions, settings, progress), cause
        except NoSuchPackageError as error:
            cause = cause or str(error)
    raise QuerywrightError(cause)


def _fetched(stack: ExitStack, major: int, extensions: Sequence[str], settings: Settings, progress: Progress) -> Path:
    specs = [f"postgresql {major}.*", *(_PACKAGES[name] for name in extensions)]
    # That they do not go together is remembered, since asking again would take the network.
    cache, key = Cache(settings.cache_folder), fingerprint(settings.conda_channel.get_secret_value(), *specs)
    absent = NoSuchPackageError(f"conda-forge has no {' with '.join(specs).replace('.*', '')} for this machine.")
    if cache.has(_ABSENT, key):
        raise absent
    _require_reachable(settings)
    try:
        return stack.enter_context(conda_prefix(specs, settings, progress)) / "bin"
    except NoSuchPackageError:
        with cache.entry(_ABSENT, key, lambda _: None):
            raise absent from None


def _require_reachable(settings: Settings) -> None:
    """PostgreSQL refuses to run as root, so without the sandbox it runs as a user who may not get into the cache."""
    if os.geteuid() == 0 and not Sandbox.if_available(settings).isolated:
        for folder in (settings.cache_folder, *settings.cache_folder.parents):
            if not (folder.exists() and folder.stat().st_mode & stat.S_IXOTH):
                raise QuerywrightError(
                    "As root and without the sandbox, a fetched server runs as the user nobody. "
                    "Set QUERYWRIGHT_CACHE_DIR to an existing folder that this user can enter."
                )


def _sorting_by(
    stack: ExitStack, found: ServerInstallation, collation: Collation, settings: Settings, progress: Progress
) -> ServerInstallation:
    try:
        if int(found.version.partition(".")[0]) < _PROVIDERS_SINCE[collation.provider]:
            raise QuerywrightError(f"PostgreSQL {found.version} cannot give a database that provider.")
        locales = stack.enter_context(compiled_locales([collation.order, collation.characters], settings, progress))
    except QuerywrightError as error:
        gap = f"The collation {collation} is needed, and only sorting by code point could be had. {error}"
        return replace(found, gaps=(*found.gaps, gap))
    return replace(found, collation=collation, locales=locales)


def _major(programs: Path) -> int:
    return int(version_of(programs).partition(".")[0])
