"""A review as a SARIF 2.1.0 log, for code scanning and editors."""

import json
import os
from pathlib import Path
from urllib.parse import quote

from pydantic import JsonValue

from harness.core.errors import QuerywrightError
from harness.core.records import ReviewResult
from harness.report.annotations import Remark, remarks
from harness.report.explanations import explanations

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"


def write_sarif(result: ReviewResult, file: Path) -> None:
    try:
        file.write_text(json.dumps(_log(result), indent=2) + "\n")
    except OSError as error:
        raise QuerywrightError(f"Cannot write {file}: {error.strerror}.") from error


def _log(result: ReviewResult) -> object:
    """What was accepted or switched off is there too, as suppressed."""
    every = remarks(result)
    rules = {each.rule: _rule(each) for each in every}
    # Code scanning refuses a result that has no place.
    anywhere = next((each.path for each in result.changes if each.state != "unrelated"), "".join(result.files[:1]))
    run = {
        "tool": {"driver": {"name": "Querywright", "rules": list(rules.values())}},
        "invocations": [
            {
                "executionSuccessful": True,
                "toolExecutionNotifications": [{"level": "note", "message": _message(gap)} for gap in result.gaps],
            }
        ],
        "results": [_result(each, anywhere) for each in every],
        "properties": {"status": result.status, "verdict": result.verdict},
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _rule(remark: Remark) -> JsonValue:
    rule: dict[str, JsonValue] = {"id": remark.rule, "shortDescription": {"text": remark.title}}
    if entry := explanations().get(remark.rule):
        words = f"{entry.meaning}\n\nTo do: {entry.remedy}"
        rule |= {"fullDescription": {"text": entry.meaning}, "help": {"text": words, "markdown": words}}
    if remark.link:
        rule["helpUri"] = remark.link
    return rule


def _result(remark: Remark, anywhere: str) -> JsonValue:
    place: JsonValue = {
        "artifactLocation": {"uri": quote(os.fsencode(remark.path or anywhere))},
        "region": {"startLine": remark.line or 1},
    }
    aside = remark.set_aside
    return {
        "ruleId": remark.rule,
        "level": {"hazard": "error", "change": "warning", "incomplete": "note"}[remark.level],
        "message": _message(remark.text),
        "locations": [{"physicalLocation": place}],
        "partialFingerprints": {"querywrightId/v1": remark.id},
        "suppressions": [{"kind": "external", "status": "accepted", "justification": aside.reason}] if aside else [],
    }


def _message(text: str) -> JsonValue:
    """In SARIF's plain text, square brackets make a link."""
    return {"text": text.replace("[", r"\[").replace("]", r"\]")}
