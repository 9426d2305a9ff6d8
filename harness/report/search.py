"""How far a search got, in the words that `compare`, `rehearse` and `race` share."""

from harness.core.search import SearchResult
from harness.report.tables import printable


def nothing_found(result: SearchResult, sentence: str) -> str:
    """The verdict of a search without a finding. It must not read as a pass where the search fell short."""
    return sentence if result.complete else f"Incomplete. {sentence}"


def shortfall_lines(result: SearchResult) -> list[str]:
    return [f"Not verified: {printable(shortfall)}" for shortfall in result.shortfalls]


def caveat_lines(result: SearchResult) -> list[str]:
    return [f"Gap: {printable(caveat)}" for caveat in result.caveats]
