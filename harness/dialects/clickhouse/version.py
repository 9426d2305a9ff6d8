"""Whether there is an embedded ClickHouse, which can be told without its slow imports."""

import functools
import importlib.metadata
import importlib.util

from harness.core.errors import QuerywrightError


@functools.cache
def clickhouse_version() -> str:
    """The embedded server's version, such as 26.11.1."""
    if importlib.util.find_spec("chdb") is None:
        raise QuerywrightError(
            "Embedded ClickHouse is not installed. Run deploy/install.sh --venv DIR --extras clickhouse, "
            "or supply a server with QUERYWRIGHT_CLICKHOUSE_URL."
        )
    return importlib.metadata.version("chdb-core")
