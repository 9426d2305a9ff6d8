"""What a risk proposes, and what it may ask of the database first."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from harness.core.kinds import RiskKind

if TYPE_CHECKING:
    from harness.evidence.generator.tables import Table

LARGE_PAGE = 1000
"""More rows than a generated data set has."""


@dataclass(frozen=True)
class SchemaFacts:
    tables: Mapping[str, "Table"]
    """Those that the statement reaches, by their bare names in lower case."""
    accepts: Callable[[str], bool]


@dataclass(frozen=True)
class Experiment:
    """Rows on which the two versions disagree are the risk's witness."""

    first: str
    second: str
    labels: tuple[str, str]
    message: str


@dataclass(frozen=True)
class Suspicion:
    """Raised from the text alone, so that a file without one starts no server."""

    kind: RiskKind
    sql: str
    """The statement whose tables and parameters the catalog is to describe."""
    design: Callable[[SchemaFacts], Experiment | None]
    """None where the schema shows that there is no risk, or that the result is meant."""
