"""Holds a round's state, and stores it."""

from dataclasses import dataclass

import structlog

from app.github.api import GitHubError
from app.github.models import Account
from app.round.agenda import Agenda
from app.round.ending import Ending
from app.round.journal import write_record
from app.round.state import State, StateRef, Superseded
from app.round.status import StatusComment
from app.round.visit import Visit
from harness.core.rounds import Note

_MOST_IDS_IN_A_MARKER = 200

log = structlog.get_logger()


@dataclass
class Keeper:
    visit: Visit
    ref: StateRef
    state: State

    def update(self, **changes: object) -> None:
        self.state = self.state.but(**changes)

    def set_aside(self, stop: str) -> None:
        """A stop drops all that is not published. The ref's history still has it."""
        self.drop_pending()
        self.update(seen=[*self.state.seen, stop], question=None)

    def drop_pending(self) -> list[Note]:
        """Forget the waiting patch and what it had added to the memory. Gives the notes that it was for."""
        state = self.state
        owed = {reply.note for reply in state.owed}
        memory = state.pending.memory_without if state.pending else state.memory
        self.update(pending=None, owed=[], memory=memory, notes=[note for note in state.notes if note.id not in owed])
        return [note for note in state.notes if note.id in owed]

    async def save(self, us: Account | None = None) -> None:
        """Raises `Superseded`."""
        async with self.visit.allowed_to({"contents": "write"}) as client:
            await self.ref.save(client.token, self.state, self.visit.identity(us))
        if record := self.state.record(self.visit.repository.full_name):
            write_record(self.visit.state_folder, self.visit.repository.id, record)

    async def close(self, agenda: Agenda, status: StatusComment, end: Ending) -> Ending:
        """The ending is told first: if we die in between, the next attempt only tells it again."""
        news = [remark.id for remark in agenda.news]
        if end.outcome != "idle":
            stops = [id_ for id_ in self.state.seen if id_ not in agenda.state.seen]
            await status.tell(end, [*stops, *news][:_MOST_IDS_IN_A_MARKER] if status.marker.key else [])
        elif not news:
            return end
        self.update(seen=list(dict.fromkeys([*self.state.seen, *news])), untold=None)
        if self.ref.exists or self.state.pull or self.state.question or self.state.pending:
            try:
                await self.save(status.author)
            except (Superseded, GitHubError) as error:
                log.warning("state_not_saved", cause=str(error))
        return end
