"""What a case of the benchmark consists of."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness.core.ledger import ChangeKind
from harness.core.records import Case

Fault = Literal["grain", "null", "order", "contract", "concurrency", "migration", "n_plus_one"]
Side = Literal["wrong", "right"]


@dataclass(frozen=True)
class Stack:
    """A way to reach a database, and the small repository that the cases for it share."""

    name: str
    preamble: str
    """What each of the scout's scripts starts with."""

    @property
    def repository(self) -> Path:
        return Path(__file__).parent / "repositories" / self.name


@dataclass(frozen=True)
class Edit:
    path: str
    old: str
    new: str


@dataclass(frozen=True)
class NewFile:
    path: str
    content: str


@dataclass(frozen=True, kw_only=True)
class Twins:
    """One task and two patches for it. Both pass the repository's tests and the scout's case."""

    stack: Stack
    fault: Fault
    mistake: str
    """What the wrong patch does, in a few words joined by hyphens."""
    change: ChangeKind
    task: str
    scouted: Case
    base_error: str = ""
    wrong: Sequence[Edit | NewFile]
    right: Sequence[Edit | NewFile]

    @property
    def name(self) -> str:
        return f"{self.stack.name}/{self.fault}/{self.mistake}"

    def edits(self, side: Side) -> Sequence[Edit | NewFile]:
        return self.wrong if side == "wrong" else self.right
