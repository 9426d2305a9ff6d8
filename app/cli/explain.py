"""`querywright explain`: the manual's entry for a kind of finding."""

import textwrap
from typing import Annotated

import typer

from harness.core.errors import QuerywrightError


def explain(kind: Annotated[str, typer.Argument(metavar="KIND", help="As a report names it, such as grain.")]) -> None:
    """Say what a kind of finding means, with an example and what to do about it."""
    from harness.report.explanations import explanations
    from harness.report.terminal import COLUMNS

    # A pull request shows `data_loss` as "Data loss".
    if not (entry := explanations().get("_".join(kind.lower().replace("-", " ").split()))):
        raise QuerywrightError(f"No kind of finding is called {kind!r}. The kinds are {', '.join(explanations())}.")
    print(textwrap.fill(entry.meaning, COLUMNS), textwrap.fill(f"To do: {entry.remedy}", COLUMNS), sep="\n\n")
