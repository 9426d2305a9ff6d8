"""Holds a search's result against what its database lacks, so that an omission is never passed over in silence."""

import re
from collections.abc import Callable
from typing import TypeVar

from harness.core.search import SearchResult
from harness.dialects.postgresql.omissions import explaining_unknown_names, noted
from harness.dialects.postgresql.server import Postgres

Found = TypeVar("Found", bound=SearchResult)

# Results keep the server's messages, and not their codes.
_UNKNOWN_NAME = re.compile(r"\b(?:schema|relation|function|procedure|type|operator)\b[^\n]{0,200}? does not exist")


def with_omissions(server: Postgres, database: str, search: Callable[[], Found]) -> Found:
    """They are a shortfall if the search met an unknown name, as in a trigger's body. Otherwise they are a caveat."""
    with explaining_unknown_names(server, database):
        found = search()
    with server.connect(database) as connection:
        if not (omissions := noted(connection)):
            return found
    if _UNKNOWN_NAME.search(found.model_dump_json()):
        return found.model_copy(update={"shortfalls": [*found.shortfalls, *omissions]})
    return found.model_copy(update={"caveats": [*found.caveats, *omissions]})
