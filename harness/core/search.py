"""What every search says about how far it got."""

from typing import TypeVar

from pydantic import computed_field

from harness.core.base import Record


class SearchResult(Record):
    shortfalls: list[str] = []
    """Why the search does not vouch for its subject. Each could hide a finding."""
    caveats: list[str] = []
    """What a reader should know, though it hides nothing."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def complete(self) -> bool:
        return not self.shortfalls

    @computed_field  # type: ignore[prop-decorator]
    @property
    def gaps(self) -> list[str]:
        return [*self.shortfalls, *self.caveats]


AnyResult = TypeVar("AnyResult", bound=SearchResult)
