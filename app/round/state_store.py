"""The one owner of an issue's state while a round runs."""

from app.github.models import Account
from app.round.journal import write_record
from app.round.state import State
from app.round.state_ref import StateRef
from app.round.visit import Visit


class StateStore:
    """Holds the current state, and saves it on request.

    A step hands its new state to `update` as soon as it has it. If a later step raises, the round can then still save
    what it has paid for.
    """

    def __init__(self, visit: Visit, ref: StateRef, state: State) -> None:
        self.ref = ref
        self._visit = visit
        self._state = state

    @property
    def state(self) -> State:
        return self._state

    @property
    def is_worth_saving(self) -> bool:
        """False for a first round that left nothing to go on from, which should not leave a ref behind."""
        return bool(self.ref.exists or self._state.pull or self._state.question or self._state.pending)

    def update(self, state: State) -> None:
        self._state = state

    async def save(self, author: Account | None = None) -> None:
        """Writes the state ref and the pull request's record. Raises `Superseded` if another round has saved first."""
        visit = self._visit
        async with visit.allowed_to({"contents": "write"}) as client:
            await self.ref.save(client.token, self._state, visit.identity(author))
        if record := self._state.record(visit.repository.full_name):
            write_record(visit.state_folder, visit.repository.id, record)
