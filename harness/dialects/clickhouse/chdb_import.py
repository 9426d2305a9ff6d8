"""chdb, without the pyarrow and numpy that it loads if it can. It needs neither here, and they slow each start."""

import sys

sys.modules["pyarrow"] = None  # type: ignore[assignment]  # Makes its import fail.
try:
    # chdb and chdb-core each ship a chdb/__init__.py, and the one that is installed last wins.
    from chdb.state.sqlitelike import connect
finally:
    del sys.modules["pyarrow"]

__all__ = ["connect"]
