"""Which files to analyze."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from harness.core.errors import QuerywrightError
from harness.core.text import read_text
from harness.languages.registry import is_program_or_sql, languages
from harness.project.testing import belongs_to_tests, in_test_folder
from harness.workspace.checkout import Checkout
from harness.workspace.tree import SYMLINK
from harness.workspace.working_copy import within

MOST_FILE_BYTES = 2**20


def choose_files(checkout: Checkout, paths: Sequence[str], request: str) -> list[str]:
    """Tests count only where they are asked for, since their SQL and their oddities are mostly on purpose."""
    sources = [path for path, entry in checkout.base.files.items() if is_program_or_sql(path) and entry.mode != SYMLINK]
    scopes = [_from_root(checkout, path) for path in paths] or _named_in(request, sources) or ["."]
    chosen: list[str] = []
    for scope in scopes:
        inside = [path for path in sources if within(path, [scope])]
        if paths and not inside:
            suffixes = ", ".join(suffix for language in languages() for suffix in language.suffixes)
            raise QuerywrightError(
                f"{scope} holds no {suffixes} or .sql file that git would track, and analyze reads those."
            )
        chosen += (
            inside if in_test_folder(f"{scope}/") or scope in inside else [p for p in inside if not belongs_to_tests(p)]
        )
    return list(dict.fromkeys(chosen))


def read_files(folder: Path, paths: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """The texts by path, and a gap for each file that cannot be read."""
    sources, gaps = {}, []
    for path in paths:
        try:
            sources[path] = read_text(folder / path, MOST_FILE_BYTES)
        except QuerywrightError as error:
            gaps.append(f"Not read: {str(error).replace(f'{folder}/', '')}")
    return sources, gaps


def _from_root(checkout: Checkout, given: str) -> str:
    path = (checkout.source / given).resolve()
    if not (path.is_relative_to(checkout.source) and path.exists()):
        raise QuerywrightError(f"{given} is not in {checkout.source}. Give a path from the repository's root.")
    return str(path.relative_to(checkout.source))


def _named_in(request: str, sources: Sequence[str]) -> list[str]:
    """Files by the end of their path, as in a link too. A folder needs a slash or backticks to be told from a word."""
    words = {word.rstrip(".").removeprefix("./") for word in re.findall(r"[\w./-]+", request)}
    names = set(filter(is_program_or_sql, words))
    whole = [path for path in sources if path in names or any(n.endswith(f"/{path}") and "//" in n for n in names)]
    partly = [path for path in sources if any(path.endswith(f"/{name}") for name in names.difference(whole))]
    folders = {str(folder) for path in sources for folder in PurePosixPath(path).parents}
    marked = {word.strip("/") for word in words if "/" in word or f"`{word}`" in request}
    return [*whole, *partly, *sorted(marked & folders)]
