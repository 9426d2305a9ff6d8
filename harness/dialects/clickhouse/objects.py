"""Reads the objects of a private ClickHouse server, whose queries name their databases, from its system tables."""

from contextlib import closing

from harness.dialects.clickhouse.server import ClickHouse
from harness.dialects.objects import Catalog, SchemaObject

_OBJECTS = r"""
WITH if(database = currentDatabase(), '', database || '.') AS prefix,
     lower(database) NOT IN ('system', 'information_schema') AS is_own
SELECT if(as_select = '', 'table', 'view'), prefix || name, as_select, prefix || name, ''
FROM system.tables WHERE is_own AND NOT startsWith(name, '.inner')
UNION ALL
SELECT 'settings of', prefix || name,
       if(engine = 'Dictionary', create_table_query, engine || engine_full || extract(create_table_query, ' TO \\S+')),
       prefix || name, ''
FROM system.tables WHERE is_own AND NOT startsWith(name, '.inner')
UNION ALL
SELECT part.1, prefix || table || '.' || name, part.2, prefix || table, name
FROM system.columns
ARRAY JOIN [('column', type), ('type of', replaceRegexpAll(type, 'LowCardinality|[\\d()]', '')),
            ('default of', default_kind || default_expression)] AS part
WHERE is_own AND part.2 != '' AND (database, table) IN (
    SELECT database, name FROM system.tables WHERE as_select = '' AND NOT startsWith(name, '.inner'))
"""


def read_catalog(server: ClickHouse, database: str) -> Catalog:
    with closing(server.client(database)) as client:
        rows = client.query(_OBJECTS).result_rows
    return Catalog(
        SchemaObject(kind, name, definition, owner, frozenset(filter(None, [column])))
        for kind, name, definition, owner, column in rows
    )
