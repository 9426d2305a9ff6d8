"""ClickHouse as a project names it, and the ways to a server."""

import functools
import importlib.metadata
import importlib.util
import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import ClassVar

from harness.core.errors import QuerywrightError
from harness.core.sizes import TableSize
from harness.dialects.address import DatabaseAddress
from harness.dialects.database import Server
from harness.dialects.dialect import Dialect, ServerSpec, UsageSigns
from harness.dialects.private import PrivateServer
from harness.dialects.supplied import SuppliedServer


class ClickHouseDialect(Dialect):
    engine = "clickhouse"
    title = "ClickHouse"
    default_address = DatabaseAddress(
        engine="clickhouse", port=8123, user="default", password="", name="default", scheme="http"
    )
    signs = UsageSigns(
        word="clickhouse",
        drivers=re.compile(r"clickhouse[_-](?:connect|driver|sqlalchemy|backend)|aiochclient|\basynch\b|:8123\b"),
        driver_words=("clickhouse", "aiochclient", "asynch", ":8123"),
        packages=frozenset({"@clickhouse/client"}),
        url=re.compile(r"""\bclickhouse(?:db)?(?:\+\w+)?://[^\s'"`,;)]+|http://[^\s'"]{0,500}:8123[^\s'"]*"""),
        image=re.compile(r"(?!.*(?:keeper|backup|exporter|client)).*clickhouse"),
        variable=re.compile(r"CLICKHOUSE|(?<![^_])CH(?=_)"),
        sql=re.compile(r"(?i)\bENGINE\s*=?\s*\w*(?:MergeTree|Memory|Log|Null|Distributed)\b"),
        query=re.compile(r"\{\w+: *[A-Z]|\b(?:FINAL|PREWHERE|count\(\)|to[A-Z]\w+\(|uniq\w*\(|(?:count|sum)If\()"),
        client_call=re.compile("clickhouse|get_client"),
    )
    url_setting = "clickhouse_url"
    version_parts = 2
    experiments = frozenset({"compare", "rehearse", "replay", "work"})
    copies_databases = False
    enforces_keys = False
    in_skips_nulls = True
    row_identity = None
    aggregate_once = (
        "if(count({row}) = uniqExact({row}), {written}, "
        "arrayReduce('{function}', arrayMap(pair -> pair.2, groupUniqArray(({row}, {value})))))"
    )
    own_verbs = ("alter",)
    clock_readings: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(("now", "current_timestamp"), "toDateTime('{moment}')"),
        **dict.fromkeys(("today", "current_date"), "toDate('{day}')"),
        "now64": "toDateTime64('{moment}', 3)",
        "yesterday": "(toDate('{day}') - 1)",
    }
    is_optional = True
    native_drivers = frozenset({"clickhouse-driver", "asynch"})

    def version(self) -> str:
        return _embedded_version()

    def start(self, spec: ServerSpec) -> AbstractContextManager[PrivateServer]:
        from harness.dialects.clickhouse.server import private_clickhouse

        self.version()  # Says so if it is not installed.
        return private_clickhouse(spec)

    def server_at(self, url: str) -> Server:
        from harness.dialects.clickhouse.server import ClickHouse

        return ClickHouse(url)

    def table_sizes(self, url: str) -> dict[str, TableSize]:
        from harness.dialects.clickhouse.plans import read_sizes

        return read_sizes(url)

    def supplied(self, url: str, source: str, *, disposable: bool) -> SuppliedServer:
        from harness.dialects.clickhouse.supplied import supplied_clickhouse

        return supplied_clickhouse(url, source, disposable=disposable)

    def in_container(self, image: str, tag: str, variable: Callable[..., str]) -> DatabaseAddress:
        version = re.match(r"\d\d(?:\.\d+)*", tag)
        given = {
            "user": variable("CLICKHOUSE_USER", "CLICKHOUSE_ADMIN_USER") or "default",
            "password": variable("CLICKHOUSE_PASSWORD", "CLICKHOUSE_ADMIN_PASSWORD"),
            "name": variable("CLICKHOUSE_DB") or "default",
            "version": version and version[0],
        }
        return self.default_address.model_copy(update=given)

    def client_url(self, address: DatabaseAddress) -> str:
        return address.url if address.scheme == "https" else super().client_url(address)

    def test_variables(self, address: DatabaseAddress) -> dict[str, str]:
        return {"CLICKHOUSE_URL": address.url}


@functools.cache
def _embedded_version() -> str:
    if importlib.util.find_spec("chdb") is None:
        raise QuerywrightError(
            "Embedded ClickHouse is not installed. Run deploy/install.sh --venv DIR --extras clickhouse, "
            "or supply a server with QUERYWRIGHT_CLICKHOUSE_URL."
        )
    return importlib.metadata.version("chdb-core")


DIALECT = ClickHouseDialect()
