"""The one owner of an issue's state while a round runs."""

from app.github.models import GitHubAccount
from app.round.context import RoundContext
from app.round.pull_records import write_record
from app.round.state import RoundState
from app.round.state_ref import StateRef


class StateStore:
    """Holds the current state, and saves it on request.

    A step hands its new state to `update` as soon as it has it. If a later step raises, the round can then still save
    what it has paid for.
    """

    def __init__(self, context: RoundContext, ref: StateRef, state: RoundState) -> None:
        self.ref = ref
        self._visit = context
        self._state = state

    @property
    def state(self) -> RoundState:
        return self._state

    @property
    def is_worth_saving(self) -> bool:
        """False for a first round that left nothing to go on from, which should not leave a ref behind."""
        return bool(self.ref.exists or self._state.pull or self._state.question or self._state.pending)

    def update(self, state: RoundState) -> None:
        self._state = state

    async def save(self, author: GitHubAccount | None = None) -> None:
        """Writes the state ref and the pull request's record. Raises `Superseded` if another round has saved first."""
        context = self._visit
        async with context.allowed_to({"contents": "write"}) as client:
            await self.ref.save(client.token, self._state, context.identity(author))
        if record := self._state.record(context.repository.full_name):
            write_record(context.state_folder, context.repository.id, record)
