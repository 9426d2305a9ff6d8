"""Programs that this machine lacks, such as another PostgreSQL or Python, fetched from conda-forge on first use."""

import platform
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness.core.errors import QuerywrightError
from harness.core.settings import Settings
from harness.core.text import squeeze
from harness.workspace.cache import Cache, fingerprint
from harness.workspace.scratch import remove_tree

_KIND = "conda"
# A repository may choose the version. conda's full syntax would also let it choose a channel or a URL.
_SPEC = re.compile(r"[a-z0-9_][\w.-]*(?: [\w.*<>=!~,|]+){0,2}", re.ASCII)
_TIMEOUT_SECONDS = 900
_SHOWN_CHARACTERS = 300


class FetchError(QuerywrightError):
    """The packages are not in the cache and could not be fetched. The message names them."""


class NoSuchPackageError(FetchError):
    """The channel answered, but it has no such versions, or none that go together."""


@contextmanager
def conda_prefix(specs: Sequence[str], settings: Settings, progress: Callable[[str], None]) -> Iterator[Path]:
    """A folder with the packages, such as "postgresql 18.*", and all that they need. Mount it read-only, in place.

    No script of a package or of a repository runs while it is built, so all repositories share it.
    """
    if wrong := [spec for spec in specs if not _SPEC.fullmatch(spec)]:
        raise NoSuchPackageError(f"{wrong[0][:80]!r} is not the name and version of a package.")

    def build(prefix: Path) -> None:
        _install(specs, prefix, settings, progress)

    with Cache(settings.cache_folder).entry(_KIND, _key(specs), build) as prefix:
        yield prefix


def _key(specs: Sequence[str]) -> str:
    return fingerprint(platform.machine(), *sorted(specs))


def _install(specs: Sequence[str], prefix: Path, settings: Settings, progress: Callable[[str], None]) -> None:
    import asyncio

    import rattler
    from rattler import exceptions

    wanted, downloads = ", ".join(spec.removesuffix(".*") for spec in specs), prefix / ".downloads"

    async def fetch() -> None:
        # The client obeys HTTPS_PROXY, NO_PROXY and SSL_CERT_FILE.
        client = rattler.Client.default_client(max_retries=2, timeout=_TIMEOUT_SECONDS)
        progress(f"Looking up {wanted} on conda-forge")
        records = await rattler.solve(
            [settings.conda_channel.get_secret_value()],
            specs,
            rattler.Gateway(downloads / "index", client=client),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        megabytes = sum(record.size or 0 for record in records) / 1e6
        progress(f"Downloading {wanted} ({megabytes:.0f} MB), which happens once")
        await rattler.install(
            records, prefix, downloads / "packages", client=client, execute_link_scripts=False, show_progress=False
        )

    try:
        asyncio.run(fetch())
    except exceptions.SolverError as error:
        raise NoSuchPackageError(f"conda-forge has no {wanted} for this machine ({_reason(error)}).") from None
    except (exceptions.GatewayError, exceptions.InstallerError, exceptions.InvalidChannelError) as error:
        raise FetchError(
            f"The cache lacks {wanted}, which could not be fetched from conda-forge ({_reason(error)}). "
            "Run once with a network, or set QUERYWRIGHT_CONDA_CHANNEL to the URL of a mirror."
        ) from None
    remove_tree(downloads)


def _reason(error: Exception) -> str:
    """The first cause, without addresses, since a mirror's may hold a token."""
    cause = str(error).rpartition("Caused by:")[2]
    return squeeze(re.sub(r"\(?\w+://\S+", "…", cause))[:_SHOWN_CHARACTERS].rstrip(".")
