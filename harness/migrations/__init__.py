"""What is a migration, in which order migrations apply, and how their tool sends them. A tool is a file in tools/."""

from harness.migrations.reading import as_its_tool_sends, read_migration, read_schema
from harness.migrations.registry import BOOKKEEPING_TABLES, TOOLS, Migrations, in_order, is_directive
from harness.migrations.tool import MigrationFile

__all__ = [
    "BOOKKEEPING_TABLES",
    "TOOLS",
    "MigrationFile",
    "Migrations",
    "as_its_tool_sends",
    "in_order",
    "is_directive",
    "read_migration",
    "read_schema",
]
