"""Our earlier pull requests in the repository, and what people held against them."""

from contextlib import suppress

import structlog
from pydantic import ValidationError

from app.github.api import GitHubError
from app.github.clone import Clone
from app.github.models import PullRequest
from app.round.conversation import read_conversation
from app.round.state import State
from app.round.state_ref import REFS, STATE_FILE
from app.round.visit import Visit
from harness.core.rounds import PastWork
from harness.core.text import one_line

_MOST_RECALLED = 200
# For a closing whose event never came, as where a workflow does not listen for it.
_MOST_LOOKED_UP = 5
_MOST_OBJECTIONS = 5

log = structlog.get_logger()


async def concluded(visit: Visit, state: State, pull: PullRequest) -> State:
    """With the pull request's fate, and the last words of whoever turned it down."""
    if pull.state == "open" or pull.merged_at:
        return state.but(fate="merged" if pull.merged_at else "open")
    conversation = await read_conversation(visit.writers, None, pull)
    known = {note.id for note in state.notes}
    last_words = [remark.note for remark in conversation.remarks if remark.note.text and remark.id not in known]
    return state.but(fate="closed", notes=[*state.notes, *last_words])


async def recall(visit: Visit, clone: Clone) -> list[PastWork]:
    """Newest first. Work goes on without it if GitHub fails."""
    try:
        states = await _published_states(visit, clone)
        for index in [index for index, state in enumerate(states) if state.fate == "open"][:_MOST_LOOKED_UP]:
            states[index] = await concluded(visit, states[index], await visit.client.pull(states[index].pull or 0))
    except GitHubError as error:
        log.warning("no_past_work", cause=str(error))
        return []
    return [_summed_up(state) for state in states]


async def _published_states(visit: Visit, clone: Clone) -> list[State]:
    refs = await clone.refs(visit.client.token, f"{REFS}*")
    numbers = sorted((int(name) for ref in refs if (name := ref.removeprefix(REFS)).isdecimal()), reverse=True)
    if not (names := [f"{REFS}{number}" for number in numbers[:_MOST_RECALLED]]):
        return []
    await clone.fetch(visit.client.token, *(f"+{name}:{name}" for name in names))
    states = []
    for line in filter(None, (await clone.read_files(names, STATE_FILE)).split(b"\n")):
        with suppress(ValidationError):  # That is for its own issue's rounds to report.
            states.append(State.model_validate_json(line))
    return [state for state in states if state.pull]


def _summed_up(state: State) -> PastWork:
    said = [note for note in state.notes if not note.question and not note.is_lesson]
    return PastWork(
        number=state.pull or 0,
        title=state.title,
        outcome=state.fate,
        files=state.files,
        tables=state.memory.tables if state.memory else [],
        objections=[one_line(note.text, 400) for note in said[-_MOST_OBJECTIONS:]],
    )
