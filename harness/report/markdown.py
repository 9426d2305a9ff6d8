"""A result as Markdown, laid out so that a reviewer can decide from the first screen."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

import jinja2

from harness.core.records import AgentResult, CaseReport, Observation, ReviewResult
from harness.core.text import clip, counted, listed, one_line
from harness.report import inert
from harness.report.account import can_be_accepted, how_much, omissions, place, sorted_checks, to_decide
from harness.report.details import excerpt
from harness.report.explanations import explanations, link_to, linked
from harness.report.findings import grouped, location
from harness.report.remedies import remedy

# GitHub takes 65,536 characters.
MAX_BYTES = 60_000
_CASE_ROWS = 8
_CASE_CELL = 100
_FIRST_SCREEN_FINDINGS = 5


@dataclass(frozen=True)
class _Room:
    """How many characters each kind of text may take, and how many items each list."""

    log: int
    block: int
    line: int
    items: int


# Tried in turn: logs go first, and the verdict and the gaps last. The tightest fits whatever the result holds.
_ROOMS = (
    _Room(log=6000, block=6000, line=1000, items=60),
    _Room(log=1000, block=6000, line=1000, items=60),
    _Room(log=0, block=3000, line=1000, items=60),
    _Room(log=0, block=1000, line=400, items=30),
    _Room(log=0, block=300, line=200, items=10),
    _Room(log=0, block=80, line=80, items=3),
)


class _CaseRow(NamedTuple):
    before: str
    after: str
    expected: str


@dataclass(frozen=True)
class _CaseTable:
    rows: list[_CaseRow]
    left_out: int


def render_markdown(result: AgentResult | ReviewResult, *, context: str = "") -> str:
    """The report, within `MAX_BYTES`. `context` is the caller's own Markdown, which is set below the verdict."""
    template = _environment().get_template("report.md.jinja")
    run = result if isinstance(result, AgentResult) else None
    table = _case_table(run.case) if run and run.case else None
    values = {"result": result, "run": run, "context": context, "table": table, "first": _FIRST_SCREEN_FINDINGS}
    for room in _ROOMS[:-1]:
        if body := _if_it_fits(template.generate(values, room=room)):
            return body
    return template.render(values, room=_ROOMS[-1])


def _if_it_fits(pieces: Iterable[str]) -> str | None:
    body = bytearray()
    for piece in pieces:
        body += piece.encode()
        if len(body) > MAX_BYTES:
            return None
    return body.decode()


def _case_table(report: CaseReport) -> _CaseTable:
    columns = (_lines(report.before), _lines(report.after), report.case.expected.strip().splitlines())
    rows = [_CaseRow(*cells) for cells in zip_longest(*columns, fillvalue="")]
    # Where not all rows fit, those that differ are the ones to show.
    chosen = sorted(sorted(range(len(rows)), key=lambda index: len(set(rows[index])) == 1)[:_CASE_ROWS])
    shown = [_CaseRow(*(one_line(cell, _CASE_CELL) for cell in rows[index])) for index in chosen]
    return _CaseTable(shown, len(rows) - len(shown))


def _lines(observation: Observation) -> list[str]:
    return observation.output.strip().splitlines() + observation.error.strip().splitlines()[-1:] or ["(no output)"]


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        text=lambda value, limit, in_table=False: inert.text(one_line(value, limit), in_table=in_table),
        code=lambda value, limit, in_table=False: inert.code(one_line(value, limit), in_table=in_table),
        block=lambda value, limit, language="": inert.block(clip(value, limit), language),
        quotation=lambda value, limit: inert.quotation(clip(value, limit)),
        counted=counted,
        listed=listed,
        excerpt=excerpt,
        grouped=grouped,
        location=location,
        sorted_checks=sorted_checks,
        remedy=remedy,
        link_to=link_to,
        linked=linked,
        to_decide=to_decide,
        how_much=how_much,
        can_be_accepted=can_be_accepted,
        omissions=omissions,
        place=place,
    )
    environment.globals["explanations"] = explanations()
    return environment
