"""The parts of our pull request's description that tell what its report is about, and whether that still holds."""

import re
from dataclasses import dataclass
from typing import Literal, Self, get_args

from app.round.markers import Marker

# How a verdict can be out of date, from the mildest to the gravest.
# A `changed` branch or merge base has not been checked at all.
Staleness = Literal["behind", "conflict", "changed"]
STALENESS_ORDER: tuple[Staleness, ...] = get_args(Staleness)

DRAFT = "[draft] "
_UNVERIFIED = "[unverified] "
_TITLE_CHARACTERS = 230
_VERIFIED, _NO_LONGER = "**✅ Verified.**", "**No longer verified.**"
_NOTICE = Marker("notice")
_CHECKED = re.compile(rf"{Marker('report').prefix}([0-9a-f]+) ([0-9a-f]+) -->")


@dataclass(frozen=True)
class CheckedCommits:
    """The commits that a report is about."""

    head: str
    base: str = ""
    """The merge base, or empty if it is not known."""

    @property
    def line(self) -> str:
        return Marker("report").mark("", self.head, self.base)


@dataclass(frozen=True)
class PullDescription:
    report: str
    staleness: Staleness | None = None
    """Why the report is out of date, if a notice above it says so."""

    @classmethod
    def of(cls, body: str | None) -> Self:
        text = (body or "").replace("\r\n", "\n")  # As GitHub's editor saves it.
        words = _NOTICE.words_in(text) or ()
        staleness = next((each for each in STALENESS_ORDER if each in words), None)
        return cls(text.partition("\n\n")[2], staleness) if staleness else cls(text)

    @property
    def checked(self) -> CheckedCommits | None:
        """The commits in the last report marker. An earlier marker can only be text that the report quotes."""
        found = _CHECKED.findall(self.report)
        return CheckedCommits(*found[-1]) if found else None

    @property
    def says_verified(self) -> bool:
        return _VERIFIED in self.report

    def under(self, staleness: Staleness, notice: str) -> str:
        """The body with that notice, which is one line, in place of any earlier one."""
        report = self.report if staleness == "behind" else self.report.replace(_VERIFIED, _NO_LONGER, 1)
        return _NOTICE.mark(f"> {notice}\n\n{report}", staleness)


def marked_title(title: str, *, is_verified: bool) -> str:
    """The title with or without `[unverified]`. It keeps `[draft]` and the words, which a person may have changed."""
    words = re.sub(r"^(?:\[(?:draft|unverified)\] )+", "", title)[:_TITLE_CHARACTERS]
    return DRAFT * title.startswith(DRAFT) + _UNVERIFIED * (not is_verified) + words
