"""What each kind of finding means and what to do about it, read from the manual's page on findings.

`findings.md` beside this file is a link to that page in `docs/`, so that an installed package has a copy.
"""

import functools
import re
from dataclasses import dataclass
from importlib import resources

from harness.core.kinds import FindingKind
from harness.core.settings import ReportSettings
from harness.core.text import squeeze

_PAGE = "findings.md"
_ENTRY = re.compile(r"^### (\w+)\n\n([^#]+?)\n\*\*To do:\*\* ([^#]+?)\s*(?=^#|\Z)", re.MULTILINE)


@dataclass(frozen=True)
class Explanation:
    meaning: str
    """With an example, in Markdown."""
    remedy: str


@functools.cache
def explanations() -> dict[str, Explanation]:
    """By kind, in the page's order."""
    page = resources.files("harness.report").joinpath(_PAGE).read_text("utf-8")
    return {kind: Explanation(squeeze(meaning), squeeze(remedy)) for kind, meaning, remedy in _ENTRY.findall(page)}


def link_to(kind: FindingKind) -> str | None:
    """The entry's address. The project has no public one, so this is None unless the installation knows its own."""
    docs = ReportSettings.load().docs_url
    return docs and f"{docs}/{_PAGE}#{kind}"


def linked(words: str, kind: FindingKind) -> str:
    """Markdown for our own words, as a link to the entry where there is an address."""
    return f"[{words}]({link})" if (link := link_to(kind)) else words
