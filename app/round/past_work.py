"""Sums up our earlier pull requests in the repository for the model, with what people objected to in them."""

from contextlib import suppress

import structlog
from pydantic import ValidationError

from app.github.api import GitHubError
from app.github.clone import Clone
from app.github.models import PullRequest
from app.round.context import RoundContext
from app.round.conversation import read_conversation
from app.round.state import RoundState
from app.round.state_ref import REFS, STATE_FILE
from harness.core.rounds import PastWork
from harness.core.text import one_line

_MOST_RECALLED = 200
# For a closing whose event never came, as where a workflow does not listen for it.
_MOST_LOOKED_UP = 5
_MOST_OBJECTIONS = 5

log = structlog.get_logger()


async def with_pull_status(context: RoundContext, state: RoundState, pull: PullRequest) -> RoundState:
    """The state with whether its pull request is open, merged or closed. A closed one also adds its last feedback."""
    if pull.state == "open" or pull.merged_at:
        return state.but(fate="merged" if pull.merged_at else "open")
    conversation = await read_conversation(context.write_access, None, pull)
    known = {note.id for note in state.notes}
    last_words = [item.note for item in conversation.feedback if item.note.text and item.id not in known]
    return state.but(fate="closed", notes=[*state.notes, *last_words])


async def past_work(context: RoundContext, clone: Clone) -> list[PastWork]:
    """Our earlier pull requests, newest first. If GitHub fails, the list is empty and the round goes on."""
    try:
        states = await _published_states(context, clone)
        for index in [index for index, state in enumerate(states) if state.fate == "open"][:_MOST_LOOKED_UP]:
            states[index] = await with_pull_status(
                context, states[index], await context.client.pull(states[index].pull or 0)
            )
    except GitHubError as error:
        log.warning("no_past_work", cause=str(error))
        return []
    return [_summed_up(state) for state in states]


async def _published_states(context: RoundContext, clone: Clone) -> list[RoundState]:
    refs = await clone.refs(context.client.token, f"{REFS}*")
    numbers = sorted((int(name) for ref in refs if (name := ref.removeprefix(REFS)).isdecimal()), reverse=True)
    if not (names := [f"{REFS}{number}" for number in numbers[:_MOST_RECALLED]]):
        return []
    await clone.fetch(context.client.token, *(f"+{name}:{name}" for name in names))
    states = []
    for line in filter(None, (await clone.read_files(names, STATE_FILE)).split(b"\n")):
        with suppress(ValidationError):  # That is for its own issue's rounds to report.
            states.append(RoundState.model_validate_json(line))
    return [state for state in states if state.pull]


def _summed_up(state: RoundState) -> PastWork:
    said = [note for note in state.notes if not note.question and not note.is_lesson]
    return PastWork(
        number=state.pull or 0,
        title=state.title,
        outcome=state.fate,
        files=state.files,
        tables=state.memory.tables if state.memory else [],
        objections=[one_line(note.text, 400) for note in said[-_MOST_OBJECTIONS:]],
    )
