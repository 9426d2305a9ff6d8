"""The parts of our pull request's description that tell what its report is about, and whether that still holds."""

import re
from dataclasses import dataclass
from typing import Literal, Self, get_args

from app.round.markers import Marker

# From the mildest to the gravest. A `changed` branch or merge base has not been checked at all.
Lapse = Literal["behind", "conflict", "changed"]
LAPSES: tuple[Lapse, ...] = get_args(Lapse)

DRAFT = "[draft] "
_UNVERIFIED = "[unverified] "
_TITLE_CHARACTERS = 230
_VERIFIED, _NO_LONGER = "**✅ Verified.**", "**No longer verified.**"
_NOTICE = Marker("notice")
_CHECKED = re.compile(rf"{Marker('report').prefix}([0-9a-f]+) ([0-9a-f]+) -->")


@dataclass(frozen=True)
class Checked:
    """The commits that a report is about."""

    head: str
    base: str = ""
    """Empty if it is not known."""

    @property
    def line(self) -> str:
        return Marker("report").mark("", self.head, self.base)


@dataclass(frozen=True)
class Description:
    report: str
    lapse: Lapse | None = None
    """What the notice above the report says."""

    @classmethod
    def of(cls, body: str | None) -> Self:
        text = (body or "").replace("\r\n", "\n")  # As GitHub's editor saves it.
        words = _NOTICE.words_in(text) or ()
        lapse = next((each for each in LAPSES if each in words), None)
        return cls(text.partition("\n\n")[2], lapse) if lapse else cls(text)

    @property
    def checked(self) -> Checked | None:
        """Ours comes after anything that the report quotes."""
        found = _CHECKED.findall(self.report)
        return Checked(*found[-1]) if found else None

    @property
    def says_verified(self) -> bool:
        return _VERIFIED in self.report

    def under(self, lapse: Lapse, notice: str) -> str:
        """The body with that notice, which is one line, in place of any earlier one."""
        report = self.report if lapse == "behind" else self.report.replace(_VERIFIED, _NO_LONGER, 1)
        return _NOTICE.mark(f"> {notice}\n\n{report}", lapse)


def marked_title(title: str, *, is_verified: bool) -> str:
    """It keeps the words, which a person may have changed, and the mark of a draft."""
    words = re.sub(r"^(?:\[(?:draft|unverified)\] )+", "", title)[:_TITLE_CHARACTERS]
    return DRAFT * title.startswith(DRAFT) + _UNVERIFIED * (not is_verified) + words
