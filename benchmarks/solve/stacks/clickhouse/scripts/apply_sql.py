"""Runs the statements of the given files. A statement ends with a semicolon at the end of a line."""

import os
import re
import sys
from pathlib import Path

import clickhouse_connect

client = clickhouse_connect.get_client(dsn=os.environ["CLICKHOUSE_URL"])
for name in sys.argv[1:]:
    text = re.sub(r"(?m)^\s*--.*$", "", Path(name).read_text())
    for statement in re.split(r"(?m);\s*$", text):
        if statement.strip():
            client.command(statement)
