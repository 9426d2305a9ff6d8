"""Asks the framework whether the models and the migrations agree, and reports what only the patch brings in.

The framework's own settings apply. So Django reports a new `help_text`, and Alembic passes over server defaults unless
`env.py` asks for them.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from harness.checks.account import BY_HAND, found_in
from harness.checks.context import CheckResult
from harness.checks.database.evidence import Evidence
from harness.checks.database.tool_releases import command_of
from harness.checks.runs import per_database
from harness.core.errors import QuerywrightError
from harness.core.records import Finding
from harness.core.text import listed, lower_words, one_line
from harness.languages.piece import Piece
from harness.migrations.operations import names_and_parts
from harness.migrations.tool import Tool
from harness.migrations.trees import migrations_of
from harness.project.failures import LOG_BYTES, cause_in
from harness.project.files import Files
from harness.project.schemas import SchemaError
from harness.workspace.copies import fresh_copy
from harness.workspace.tree import Tree

NAME = "drift"
# A constant or an enum elsewhere can decide a column too. A function's body cannot.
_MAY_DECLARE = ("column", "value", "migration")


@per_database
def check(evidence: Evidence) -> Iterator[CheckResult]:
    pieces, trees = [each for each in evidence.pieces if each.kind in _MAY_DECLARE], evidence.context.change
    if not pieces:
        return
    history = migrations_of(trees.patched).forward(evidence.prepared.schema_paths(trees.patched))
    asked = (each.tool for each in history if type(each.tool).drift_command is not Tool.drift_command)
    for tool in dict.fromkeys(asked):
        name = evidence.name(NAME)
        try:
            with suppress(SchemaError):  # The check on the tests reports a schema that does not load.
                if (after := _drift(evidence, tool, trees.patched)) is not None:
                    before = _drift(evidence, tool, trees.base) if after else []
                    findings = _findings(tool, [step for step in after if step not in (before or ())], pieces)
                    agree = "It adds nothing to what" if after else "There is nothing that"
                    yield CheckResult.of_findings(name, findings, f"{agree} {tool.name} would put into a migration.")
        except QuerywrightError as error:
            if columns := [piece for piece in pieces if piece.kind == "column"]:
                yield CheckResult.skipped(name, one_line(str(error)), columns, BY_HAND)
            else:
                yield CheckResult(gaps=[f"Not run: {name}. {one_line(str(error))}"])


def _drift(evidence: Evidence, tool: Tool, tree: Tree) -> list[str] | None:
    """None if the tool has no way to tell."""
    with fresh_copy(tree) as root:
        project = evidence.prepared.project
        if not (command := tool.drift_command(command_of(tool, project, root), Files(root / project.path))):
            return None
        with evidence.prepared.test_env(tree, root=root) as test_env:
            done = test_env.run(command, evidence.seconds(), output_bytes=LOG_BYTES)
    if done.killed or (steps := tool.drift_in(done.output)) is None:
        cause = f"it was {done.ending}" if done.killed else cause_in(done.output)
        raise QuerywrightError(f"{tool.name} could not compare the models with the migrations: {cause}.")
    return steps


def _findings(tool: Tool, steps: Sequence[str], pieces: Sequence[Piece]) -> list[Finding]:
    behind: dict[Piece, list[str]] = {}
    for step in steps:
        behind.setdefault(max(pieces, key=lambda piece: _fit(piece, step)), []).append(step)
    findings = []
    for piece, own in behind.items():
        needed = listed([f"`{one_line(step, 200)}`" for step in own], 3)
        message = f"The models declare what the migrations do not build. {tool.name} would add {needed}."
        findings.append(found_in([piece], "drift", message, "\n".join(own), " ".join(own)))
    return findings


def _fit(piece: Piece, step: str) -> tuple[bool, int, int]:
    """A column that the step names, and else whatever has most of its words."""
    words, (owner, _, name) = names_and_parts(step), piece.name.lower().rpartition(".")
    is_named = piece.kind == "column" and bool({name, f"{name}_id"} & lower_words(step))
    return (
        is_named,
        is_named and owner in step.lower(),
        len(words & names_and_parts(f"{piece.name} {piece.after or piece.before}")),
    )
