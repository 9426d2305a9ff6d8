"""What can be settled before any model call."""

import re
from dataclasses import dataclass

from harness.core.ledger import Ledger
from harness.core.records import Question
from harness.languages.records import Repair
from harness.languages.registry import languages
from harness.stages.attempt import Attempt, Candidate, check
from harness.stages.checkpoint import Requirements
from harness.stages.context import RunContext
from harness.workspace.change import Change
from harness.workspace.working_copy import within

_EMPTY_WORDS = frozenset(
    "a again all an and any app anything are bad better broke broken bug bugs can code could do does doesn don error "
    "errors everything fails fix fixed good help here i improve in is isn issue issues it its just make me my not "
    "nothing now off ok our please pls problem problems project repo right s seems should some something stuff t "
    "thanks that the there thing things this to up we with work working works wrong you".split()
)
_WHERE_TO_START = Question(
    text="The task gives nothing to start from. What goes wrong, and where?",
    options=[
        "A result is wrong: name the function or query, and the result that you expect",
        "Something raises an error: paste its message",
        "A test fails: name it",
    ],
)


@dataclass(frozen=True)
class Triage:
    repair: Repair | None = None
    question: Question | None = None
    """A question that nobody could answer now."""


def triage(run: RunContext, ledger: Ledger) -> Triage:
    task, start = run.task, run.start
    if _EMPTY_WORDS.issuperset(re.findall(r"\w+", task.text.lower())) and not task.ask(_WHERE_TO_START):
        return Triage(question=_WHERE_TO_START)
    readers = [language.reader for language in languages()] if ledger.kind == "fix" else []
    possible = [repair for reader in readers for repair in reader.repairs(task.text, start)]
    repairs = [each for each in possible if all(within(path, run.scope) for path in Change(start, each.tree).paths)]
    if len(repairs) <= 1:
        return Triage(repair=next(iter(repairs), None))
    question = Question(
        text="The name can be repaired in several ways. Which is meant?", options=[r.description for r in repairs]
    )
    if not (answer := task.ask(question)):
        return Triage(question=question)
    # An answer in the user's own words is left to the model.
    return Triage(repair=next((repair for repair in repairs if repair.description == answer), None))


def repaired(run: RunContext, required: Requirements, repair: Repair) -> Candidate | None:
    """None if the checks find fault with the repair, which leaves the task to the model."""
    run.trace.progress("write", repair.description)
    change = Change(run.base, repair.tree)
    attempt = Attempt(change, f"{repair.description}.", verification=check(run, required, change))
    return None if attempt.findings else Candidate(attempt, "submitted")
