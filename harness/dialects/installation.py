"""Which server a project needs, and the programs on this machine that stand for it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness.core.base import Record
from harness.core.text import listed

LATEST = "latest"
"""The version of an image whose tag has no number."""
BY_CODE_POINT = "C.UTF-8"


class Collation(Record):
    """How a server sorts and classifies text where a column does not say."""

    order: str = BY_CODE_POINT
    characters: str = BY_CODE_POINT
    """The locale that decides what `lower` does and what counts as a letter."""
    provider: Literal["libc", "icu", "builtin"] = "libc"
    provider_locale: str = ""
    """Takes the place of the two above, unless the provider is libc."""

    def __str__(self) -> str:
        return self.order if self.provider == "libc" else f"{self.provider_locale} ({self.provider})"


@dataclass(frozen=True)
class ServerNeeds:
    """What is left out does not matter."""

    version: str | None = None
    extensions: frozenset[str] = frozenset()
    collation: Collation | None = None

    def __or__(self, other: "ServerNeeds") -> "ServerNeeds":
        """The extensions of both. For the rest, this one has the say."""
        return ServerNeeds(
            self.version or other.version, self.extensions | other.extensions, self.collation or other.collation
        )

    def described(self, title: str) -> str:
        return "".join(
            [
                title,
                f" {self.version}" if self.version else "",
                f" with {listed(sorted(self.extensions))}" if self.extensions else "",
                f", sorting by {self.collation}" if self.collation else "",
            ]
        )


@dataclass(frozen=True)
class ServerInstallation:
    """The programs that a private server runs, and how its data is to be initialised."""

    version: str
    programs: Path | None = None
    """The folder of the server and its clients. All that they need lies in its parent or in the system's folders."""
    collation: Collation | None = None
    locales: Path | None = None
    """Holds the collation's compiled locales, if it needs any."""
    gaps: tuple[str, ...] = ()
    """What was needed and could not be had."""
    lacks: frozenset[str] = frozenset()
    """The needed extensions that it does not have."""
    is_substitute: bool = False
    """Whether it is not the one that should have been fetched, so that it may refuse SQL that is right."""

    @property
    def identity(self) -> str:
        """Equal for two installations exactly when one can start from the other's data, and behaves the same on it."""
        return f"{self.version} {self.programs} {self.collation!r}"
