"""Runs one patch through the harness, with models that accept everything, so that only execution can stop it."""

import os
import shutil
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from unittest import mock

from app.demo.replies import declare_intended, uphold_all
from app.demo.scripted_model import ModelRequest, Raw, Say, Script, ScriptedModel, Step, call
from benchmarks.wrong_patches.records import Edit, Side, Twins
from harness import Agent, AgentOptions
from harness.core.records import AgentResult
from harness.stages.submission import MOST_HOLDS

_SUMMARY = "Does what the task asks."
# A refused declaration costs a turn, so each hold may take two.
_MOST_SUBMISSIONS = 2 * (MOST_HOLDS + 1)
# The repositories need only what is installed here, and run on private servers whatever the caller has configured.
_ENVIRONMENT = {"VIRTUAL_ENV": sys.prefix, "QUERYWRIGHT_POSTGRES_URL": "", "QUERYWRIGHT_CLICKHOUSE_URL": ""}


def run_case(case: Twins, side: Side, reference: bool = True) -> AgentResult:
    with (
        tempfile.TemporaryDirectory() as folder,
        ScriptedModel(_script(case, side, reference)) as model,
        mock.patch.dict(os.environ, model.environment | _ENVIRONMENT),
    ):
        project = Path(folder) / case.stack.name
        shutil.copytree(case.stack.repository, project, ignore=shutil.ignore_patterns("__pycache__"))
        return Agent(AgentOptions(project=project, record=False)).run(case.task)


def is_green(result: AgentResult) -> bool:
    """Whether the patch passed the tests and the scout's case, as every patch here is meant to."""
    return {"tests", "case"} <= {check.name for check in result.checks if check.outcome == "passed"}


def has_witness(result: AgentResult) -> bool:
    return any(finding.witness for finding in result.findings)


def is_wanted(result: AgentResult, side: Side) -> bool:
    if side == "right":
        return result.status == "verified"
    return result.status == "unverified" and is_green(result) and has_witness(result)


def _script(case: Twins, side: Side, reference: bool) -> Script:
    demand = case.scouted.task_quote
    scouted = case.scouted.model_dump(exclude_unset=True) | {
        "script": case.stack.preamble + case.scouted.script,
        "reference": case.scouted.reference if reference else "",
        "base_error": case.base_error,
    }
    edits = [call("edit_file" if isinstance(e, Edit) else "create_file", **asdict(e)) for e in case.edits(side)]
    return Script(
        ledger=[call("record_constraints", change=case.change, constraints=[{"text": demand, "quote": demand}])],
        scout=[call("report_case", **scouted)],
        writer=[*edits, *[_insist(demand)] * _MOST_SUBMISSIONS],
        review=[uphold_all([{"number": 1, "kept": True, "reason": "It looks right."}])] * _MOST_SUBMISSIONS,
    )


def _insist(quote: str) -> Step:
    """A submission that calls every difference intended, or a plain one where that has just been refused."""
    declare = declare_intended(_SUMMARY, quote, "The task asks for it.")

    def answer(request: ModelRequest) -> Say | Raw:
        return call("submit", summary=_SUMMARY) if request.results[-1].startswith("Error") else declare(request)

    return answer
