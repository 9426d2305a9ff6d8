"""Chooses among independent drafts: by checks, then by agreement on their pooled tests, then by the medoid diff."""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import replace

from harness.checks.suite.layout import is_production
from harness.checks.suite.observe import RunOptions
from harness.core.records import Alternative
from harness.project.testing import belongs_to_tests, holds_tests
from harness.stages.attempt import Candidate
from harness.stages.run import Run
from harness.workspace.change import Change


def select(run: Run, drafts: Sequence[Candidate]) -> Candidate:
    criteria: list[tuple[Callable[[Candidate], tuple[float, ...]], str]] = [
        (_checks_passed, "It passed fewer checks."),
        (lambda draft: (_agreement(run, draft, drafts),), "It passed fewer of the tests that the drafts wrote."),
        (lambda draft: (_likeness(draft, drafts),), "Its diff is less like the others."),
    ]
    remaining = dict(enumerate(drafts, 1))
    why_not: dict[int, str] = {}
    for score, shortfall in criteria:
        if len(remaining) > 1:
            scores = {number: score(draft) for number, draft in remaining.items()}
            why_not |= {number: shortfall for number in scores if scores[number] < max(scores.values())}
            remaining = {number: draft for number, draft in remaining.items() if number not in why_not}
    chosen = min(remaining)
    alternatives = [
        Alternative(
            draft=number,
            summary=draft.attempt.summary,
            files=draft.attempt.change.paths,
            why_not=why_not.get(number, "It did as well as an earlier draft."),
        )
        for number, draft in enumerate(drafts, 1)
        if number != chosen
    ]
    return replace(drafts[chosen - 1], alternatives=alternatives)


def _checks_passed(draft: Candidate) -> tuple[float, ...]:
    shortfalls = sum(check.outcome != "passed" for check in draft.attempt.checks)
    return (*draft.attempt.rank, draft.stopped == "submitted", -shortfalls)


def _agreement(run: Run, draft: Candidate, drafts: Sequence[Candidate]) -> int:
    """How many of all the drafts' tests pass on this draft's code. The scout's case is among the checks already."""
    passed = 0
    for author in (other.attempt.change for other in drafts):
        test_files = [path for path in author.paths if belongs_to_tests(path)]
        tree = draft.attempt.change.patched.with_files_of(author.patched, test_files)
        for suite in run.suites:
            project = suite.prepared.project
            files = [path for path in test_files if holds_tests(path) and project.holds(path)]
            if files and project.test and run.budget.seconds_left > 0:
                observed = suite.run(project.test, tree, RunOptions(only_files=files), run.budget.seconds_left / 2)
                passed += int(observed.done.ok) if observed.tests is None else len(observed.having("passed"))
    return passed


def _likeness(draft: Candidate, drafts: Sequence[Candidate]) -> float:
    own = _edited_words(draft.attempt.change)
    others = (_edited_words(other.attempt.change) for other in drafts)
    # The ratio depends on the order of its arguments, which must not decide between two drafts.
    return round(sum(difflib.SequenceMatcher(None, min(own, other), max(own, other)).ratio() for other in others), 6)


def _edited_words(change: Change) -> list[str]:
    files = [file for file in change.texts if is_production(file.path)]
    lines = [line for file in files for line in (file.path, *file.removed_lines.values(), *file.added_lines.values())]
    return " ".join(lines).split()
