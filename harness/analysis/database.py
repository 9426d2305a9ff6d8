"""The database risks in some files. Only a witness makes a finding, and what could not be run is a gap."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from harness.analysis import injection
from harness.analysis.repository import Repository
from harness.checks.context import CheckResult
from harness.core.errors import QuerywrightError
from harness.core.records import Check, Engine, Finding, Outcome
from harness.core.settings import Settings
from harness.core.text import counted, squeeze
from harness.evidence.risks.entry import suspicions
from harness.evidence.risks.suspicion import Suspicion
from harness.languages.queries import Query, queries_in
from harness.languages.registry import reader_of
from harness.sql.embedded import parse_around_holes
from harness.sql.parse import Parsed, Unparsed
from harness.sql.script import split_statements

if TYPE_CHECKING:
    from harness.analysis.databases import ScratchDatabases

NAME = "database risks"


def check_risks(
    repository: Repository, sources: Mapping[str, str], settings: Settings, progress: Callable[[str], None]
) -> CheckResult:
    queries: list[Query] = []
    gaps = []
    for path, source in sources.items():
        try:
            queries += filter(repository.is_in_use, queries_in(path, source, lambda: repository.models))
        except RecursionError:
            gaps.append(f"Not read: the SQL in {path}, whose code nests too deeply.")
    with ExitStack() as stack:
        risks = _Risks(repository, settings, progress, stack)
        for query in queries:
            risks.examine(query)
    gaps += risks.gaps()
    if built := [path for path, source in sources.items() if reader_of(path).builds_a_risky_query.search(source)]:
        gaps.append(f"Not run: the aggregates and pages that an ORM builds in {', '.join(built)}.")
    findings = list(risks.findings.values())
    outcome: Outcome = "failed" if findings else "skipped" if gaps else "passed"
    read = counted(len({(query.path, query.line) for query in queries}), "statement")
    detail = f"{read} read, {counted(len(risks.settled), 'possible risk')} checked on a server"
    return CheckResult(Check(name=NAME, outcome=outcome, detail=detail), findings, gaps, incomplete=bool(gaps))


@dataclass(frozen=True)
class _Spot:
    """One risk at one place, however many ways the code can put the statement together."""

    path: str
    line: int
    kind: str = ""
    """Empty where the statement could not be read at all."""


@dataclass
class _Risks:
    repository: Repository
    settings: Settings
    progress: Callable[[str], None]
    stack: ExitStack
    findings: dict[_Spot, Finding] = field(default_factory=dict)
    settled: set[_Spot] = field(default_factory=set)
    _failures: dict[_Spot, str] = field(default_factory=dict)

    def examine(self, query: Query) -> None:
        engine = self.repository.engine_of(query)
        whole = _Spot(query.path, query.line)
        if query.is_template and query.obstacle:
            self._failures[whole] = query.obstacle
        for statement in (parse_around_holes(each.text, engine) for each in split_statements(query.sql(), engine)):
            if isinstance(statement, Unparsed):
                self._failures[whole] = query.obstacle or f"It cannot be parsed, because {statement.reason}."
            for suspicion in self._suspicions(statement, query.name) if isinstance(statement, Parsed) else ():
                self._try(replace(whole, kind=suspicion.kind), query, suspicion, engine)
        for hole in injection.open_holes(query):
            spot = _Spot(query.path, hole.line, injection.KIND)
            if query.holes[hole] != "order":
                self._try(spot, query, injection.suspect_injection(query, hole), engine)
            self.findings.setdefault(spot, injection.as_read(query, hole))

    def gaps(self) -> list[str]:
        places: dict[str, list[str]] = defaultdict(list)
        for spot, cause in self._failures.items():
            if not self._is_shown(spot):
                places[cause].append(f"{spot.path}:{spot.line}" + f" ({spot.kind})" * bool(spot.kind))
        return [f"Not examined: {', '.join(spots)}. {cause}" for cause, spots in places.items()]

    @functools.cached_property
    def _databases(self) -> "ScratchDatabases":
        from harness.analysis.databases import ScratchDatabases  # It loads the engines, which most files never need.

        found = self.repository.survey
        return ScratchDatabases(found.checkout, found.config, self.settings, self.progress, self.stack)

    def _suspicions(self, statement: Parsed, name: str) -> Iterator[Suspicion]:
        return suspicions(statement, name, self.repository.replacing_tables(statement.dialect))

    def _is_shown(self, spot: _Spot) -> bool:
        return spot in self.findings and self.findings[spot].witness is not None

    def _try(self, spot: _Spot, query: Query, suspicion: Suspicion, engine: Engine) -> None:
        if self._is_shown(spot):
            return
        try:
            if query.obstacle:
                raise QuerywrightError(query.obstacle)
            finding = self._databases.test(suspicion, self.repository.project_of(query.path), engine)
        except QuerywrightError as error:
            self._failures.setdefault(spot, squeeze(str(error)))
            return
        self.settled.add(spot)
        if finding:
            self.findings[spot] = finding.model_copy(update={"path": spot.path, "line": spot.line})
