"""Gets from open feedback or a waiting patch to a commit: write, keep, and deliver onto a head that has held still."""

from dataclasses import dataclass, field

from app.github.api import GitHubError
from app.github.clone import Commit
from app.round import ending
from app.round.agenda import Agenda
from app.round.answers import answer, unread_parts
from app.round.approval import approved_patches, fingerprint, waiting_patches
from app.round.assignment import Assignment
from app.round.delivery import BehindOnWorkflows, Delivery
from app.round.ending import IDLE, Ending
from app.round.freshness import Freshness
from app.round.keeper import Keeper
from app.round.past import recall
from app.round.place import WORKFLOWS, Branches, Place
from app.round.publish import Publication, deliverable_patch, skips_ci
from app.round.request import LabelledText
from app.round.state import Pending, Spend, State
from app.round.supervision import Supervisor, Withdrawn
from app.round.visit import Visit
from harness.core.errors import QuerywrightError
from harness.core.records import AgentResult, Usage
from harness.core.rounds import Note, Order, Reply, Work
from harness.project.config import Config

DEFAULT_ROUNDS = 10
_MOST_PASSES = 4


@dataclass
class Casework:
    visit: Visit
    agenda: Agenda
    branches: Branches
    keeper: Keeper
    supervisor: Supervisor
    target: Commit
    policy: Config
    holds_back_ci: bool
    freshness: Freshness | None
    """Of the pull request's verdict, if there is one."""
    _notes: list[Note] = field(default_factory=list)
    """Those that the model has yet to see."""
    _is_unfinished: bool = False
    _revision: LabelledText | None = None
    """The issue's new text, until the model has worked on it."""
    _must_catch_up: bool = False
    _delivery: Delivery | None = None

    @property
    def rescue(self) -> str:
        """Markdown that tells where finished work is, should the round end now."""
        return self._delivery.rescue if self._delivery else ""

    async def run(self) -> Ending:
        end = await self._do_what_was_asked()
        is_published = end.outcome in ("verified", "unverified", "no_patch")
        if is_published or not self.freshness or self.freshness.lapse != "changed":
            return end
        try:
            checked = await self._check_branch(self.freshness)
        except QuerywrightError as error:
            if isinstance(error, GitHubError) and error.transient and end is IDLE:
                raise
            await self.freshness.give_up(str(error))
            checked = ending.failed(str(error), self.agenda.again)
        return checked if end is IDLE else end

    async def _do_what_was_asked(self) -> Ending:
        agenda, state = self.agenda, self._state
        self._notes, self._revision = agenda.notes, agenda.revision
        is_new = agenda.is_labelling and not agenda.pull and not state.pending
        self._is_unfinished = is_new or bool(agenda.revision) or bool(state.question and self._notes)
        if not (self._must_write or state.untold or await self._has_delivery_due()):
            approves = any(remark.arguments("approve") for remark in agenda.news)
            return ending.nothing_to_approve(agenda.pull) if approves else IDLE
        if self._must_write and (refusal := self._past_the_cap()):
            return refusal
        async with self.supervisor.status.working():
            unread = unread_parts(agenda.conversation, state.notes, self._notes)
            end = await self._advance()
        return end if end.outcome == "capped" else end.adding(unread)

    @property
    def _state(self) -> State:
        return self.keeper.state

    @property
    def _state_to_write_from(self) -> State:
        return self._state.revised(self._revision) if self._revision else self._state

    @property
    def _must_write(self) -> bool:
        return bool(self._notes) or self._is_unfinished

    async def _has_delivery_due(self) -> bool:
        if not self.agenda.address:
            return False
        if pending := self._state.pending:
            return pending.finished
        if not self.agenda.pull or self.holds_back_ci:
            return False
        return skips_ci(await self.visit.fetch_branch(self.branches.clone, self.agenda.pull.head.ref))

    def _past_the_cap(self) -> Ending | None:
        most = self.visit.settings.max_rounds or self.policy.limits.max_rounds or DEFAULT_ROUNDS
        return ending.out_of_rounds(most) if self._state.rounds >= most else None

    async def _advance(self) -> Ending:
        replies = ""
        for number in range(_MOST_PASSES):
            if number:  # The push that came in between may have merged a newer target.
                self.target = await self.visit.fetch_branch(self.branches.clone, self.agenda.target)
            place = await self._check_out()
            if not self._must_write:
                work = await self._run_harness(place, None, self._state)
            elif refusal := self._past_the_cap():
                return refusal
            elif (money := await self.supervisor.take_money(self.policy)) is None:
                return ending.out_of_money(self.agenda.again)
            elif (work := await self._write(place, money)).only_replied:
                replies = await answer(self.visit, self.agenda.conversation, work.replies, "No commit was made.")
                is_held = self._pending_is_among(waiting_patches(self.agenda.conversation))
                if not is_held and await self._has_delivery_due():
                    continue
                end = ending.answered(self.agenda.pull, is_waiting=bool(self._state.pending))
                return end.adding(*map(ending.prose, work.result.gaps), replies)
            if work.result.status == "needs_answer":
                return ending.needs_answer(work.result)
            if not place.branch and not work.result.patch:
                self.keeper.update(pending=None)
                return ending.no_patch(work.result, self.agenda.again)
            if delivered := await self._deliver(place, work.result):
                return delivered.adding(replies, ending.lessons(work.lessons))
        raise QuerywrightError("The branch kept changing while the patch was being checked.")

    async def _check_branch(self, freshness: Freshness) -> Ending:
        """Report on the branch as it stands, without a model. A patch that waits goes on waiting."""
        state, pull, clone = self._state, freshness.pull, self.branches.clone
        place = await self.branches.locate(state, pull, await self.visit.fetch_branch(clone, pull.base.ref))
        if state.pending:
            is_pushed = await self.branches.holds(place, state.pending.run_id)
            state = state.but(pending=None, memory=state.memory if is_pushed else state.pending.memory_without)
        if not state.memory:  # The constraints and cases that the report spoke of are not to be had.
            return IDLE
        await clone.check_out(place.head)
        result = (await self._run_harness(place, None, state)).result
        if result.tree != place.head.tree or result.stopped == "cancelled":
            raise QuerywrightError(result.verdict)
        await self.supervisor.confirm_wanted()
        publication = Publication(self.agenda.issue, self._state, result, place, self.holds_back_ci)
        freshness.pull = await publication.rewrite(self.visit.client, pull.number, place.head.id)
        self.keeper.update(head=place.head.id, files=result.files)
        return await freshness.renew(result, place.head.id, ending.updated(result, pull, None), tells_pull=False)

    async def _check_out(self) -> Place:
        """The head, with any waiting patch on top. One that no longer fits has to be written again."""
        state = self._state_to_write_from
        place, pending = await self.branches.locate(state, self.agenda.pull, self.target), state.pending
        if self._must_catch_up:
            place = await self.branches.caught_up(place)
        await self.branches.clone.check_out(place.head)
        is_waiting = pending and pending.patch and not await self.branches.holds(place, pending.run_id)
        if pending and is_waiting and not await self.branches.clone.merge_patch(pending.patch):
            self._notes, self._is_unfinished = [*self.keeper.drop_pending(), *self._notes], True
        return place

    async def _write(self, place: Place, money: float) -> Work:
        start = await self.branches.clone.checked_out_tree()
        work = await self._run_harness(place, money, self._state_to_write_from)
        result, before, state = work.result, self._state, self._state_to_write_from
        is_empty_handed = not result.patch or result.tree == start
        is_cut_short = not work.only_replied and result.stopped not in ("submitted", "question")
        if (place.branch or state.pending) and is_empty_handed and is_cut_short:
            # The feedback stays open, and the pull request as it is.
            raise QuerywrightError(f"The model stopped before it had changed anything. {_cause(result)}")
        said = {reply.note: reply.text for reply in work.replies}
        owed = [] if work.only_replied else [Reply(note=note.id, text=said.get(note.id, "")) for note in self._notes]
        self.keeper.state = state.but(
            memory=work.memory or state.memory,
            notes=[*state.notes, *self._notes],
            owed=[*state.owed, *owed],
            question=result.question,
        )
        self._notes, self._is_unfinished, self._revision = [], False, None
        if not work.only_replied and result.tree:
            patch = await self._patch_of(place, result, before)
            pending = Pending(
                run_id=result.run_id,
                onto=place.tip.id,
                finished=not result.question,
                memory_without=state.pending.memory_without if state.pending else state.memory,
                patch=patch,
            )
            self.keeper.update(pending=pending)
        return work

    async def _patch_of(self, place: Place, result: AgentResult, before: State) -> bytes:
        try:
            return await deliverable_patch(self.branches.clone, place, result, self.visit.redact)
        except QuerywrightError:
            self.keeper.state = before  # Nothing of a refused patch may be remembered as done.
            raise

    async def _run_harness(self, place: Place, money: float | None, state: State) -> Work:
        """Without money, it only checks."""
        settings, clone = self.visit.settings, self.branches.clone
        # What is on the branch already was committed or approved by a person.
        is_approved = bool(place.branch)
        if state.pending and state.pending.patch:
            is_approved = self._pending_is_among(approved_patches(self.agenda.conversation))
        order = Order(
            run_id="",
            kind=state.kind,
            task=state.task,
            folder=clone.folder,
            base=place.base.id,
            policy=place.target.id,
            memory=state.memory,
            earlier=state.notes,
            notes=self._notes if money else [],
            unfinished=self._is_unfinished and bool(state.memory),
            only_check=money is None,
            approved=is_approved,
            by_people=await self.branches.changed_by_people(place),
            off_limits=[WORKFLOWS],
            past=await recall(self.visit, clone) if money and not state.memory else [],
            max_cost=money,
            max_seconds=settings.max_seconds,
            max_steps=settings.max_steps,
        )
        # A lesson is added without a model.
        is_paid = bool(money) and (self._is_unfinished or not all(note.is_lesson for note in self._notes))
        try:
            message = await self.supervisor.run(
                lambda run_id: Assignment(change=order.model_copy(update={"run_id": run_id})), money
            )
        except Withdrawn as withdrawn:
            if withdrawn.work:
                self._count(withdrawn.work, is_paid=is_paid)
            raise
        assert message.work
        self._count(message.work, is_paid=is_paid)
        return message.work

    def _count(self, work: Work, *, is_paid: bool) -> None:
        """A result that is only checked again repeats the usage of the run that wrote it."""
        result = work.result
        spend = Spend(
            run_id=result.run_id,
            purpose="reply" if work.only_replied else "write" if is_paid else "check",
            status="answered" if work.only_replied else result.status,
            model=result.model,
            usage=result.usage if is_paid else Usage(seconds=self.supervisor.last_seconds),
            cost_usd=result.cost_usd,
        )
        self.keeper.update(spends=[*self._state.spends, spend])

    def _pending_is_among(self, fingerprints: set[str]) -> bool:
        return bool(self._state.pending and fingerprint(self._state.pending.patch) in fingerprints)

    async def _deliver(self, place: Place, result: AgentResult) -> Ending | None:
        """None if the head has moved or has to, so that the result has to be checked again."""
        if not result.tree or result.stopped == "cancelled":
            raise QuerywrightError(result.verdict)
        self._delivery = Delivery(
            self.visit, self.agenda, self.branches, self.keeper, self.supervisor, place, result, self.holds_back_ci
        )
        try:
            return await self._delivery.run()
        except BehindOnWorkflows:
            self._must_catch_up = True
            return None


def _cause(result: AgentResult) -> str:
    return result.gaps[0] if result.gaps else result.verdict
