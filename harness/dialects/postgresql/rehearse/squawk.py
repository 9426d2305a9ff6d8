"""squawk's static advice on a migration."""

import subprocess
import sysconfig
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from harness.core.rehearsal import Advice
from harness.dialects.postgresql.rehearse.migration import Migration

_SECONDS = 60


class _Violation(BaseModel):
    rule_name: str
    line: int
    message: str


def squawk_advice(migration: Migration, server_version: int) -> list[Advice] | None:
    """None if squawk could not run."""
    argv = [str(Path(sysconfig.get_path("scripts")) / "squawk"), "--reporter=json"]
    argv.append(f"--pg-version={server_version // 10_000}.0")
    try:
        # From the root folder, so that no .squawk.toml of a repository is found.
        done = subprocess.run(
            argv, input=_plain_sql(migration).encode(), capture_output=True, cwd="/", env={}, timeout=_SECONDS
        )
        violations = TypeAdapter(list[_Violation]).validate_json(done.stdout)
    except (OSError, subprocess.TimeoutExpired, ValidationError):
        return None
    return [Advice(rule=it.rule_name, line=it.line + 1, message=it.message) for it in violations]


def _plain_sql(migration: Migration) -> str:
    """The statements on their own lines, without psql's commands, which squawk cannot parse."""
    pieces, line = [], 1
    for statement in migration.statements:
        if not statement.is_psql_command:
            pieces.append("\n" * (statement.line - line) + statement.text + ";")
            line = max(line, statement.line) + statement.text.count("\n")
    return "".join(pieces)
