"""Labels whose run never started. GitHub keeps one waiting run for an issue, and a newer one replaces it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from app.github.client import RepositoryClient
from app.github.models import Issue, IssueEvent, IssueOrPull
from app.round import ending
from app.round.markers import Marker
from app.round.request import Labelling, kinds_of, label_of
from app.round.review import own_review
from app.round.status import StatusComment, labelled_at_in, marker_for
from harness.core.secrets import Redactor


@dataclass(frozen=True)
class LabelHistory:
    client: RepositoryClient
    topic: Issue
    events: Sequence[IssueEvent]

    @classmethod
    async def read(cls, client: RepositoryClient, number: int) -> "LabelHistory | None":
        # The text is read first, so that any edit that it holds is known by the time that we ask.
        topic = await client.issue(number)
        return cls(client, topic, await client.events(number)) if topic and topic.state == "open" else None

    async def missed(self, as_of: IssueOrPull, own: Labelling | None) -> list[Labelling]:
        """The unanswered labels of people with write access, oldest first, with the text as it is now.

        `as_of` is the issue in this run's event. A label that came later has a run of its own still to come.
        """
        present = set(kinds_of(self.topic.labels)) & set(kinds_of(as_of.labels))
        markers = {marker_for(kind) for kind in present} - ({marker_for(own.kind)} if own else set())
        missed = []
        for marker in markers:
            for last in [each for each in self._labellings(marker) if each.kind in present][-1:]:
                is_earlier = bool(last.at and as_of.updated_at and last.at <= as_of.updated_at)
                if is_earlier and not await self.is_answered(last) and await self.client.may_write(last.labeller):
                    missed.append(last)
        return sorted(missed, key=_time)

    async def is_answered(self, labelling: Labelling) -> bool:
        marker = marker_for(labelling.kind)
        comment = await self.client.own_comment(self.topic.number, marker.prefix)
        if not comment:
            return labelling.kind == "review" and bool(await own_review(self.client, self.topic.number))
        if not (answered := labelled_at_in(comment.body)):
            return comment.updated_at >= _time(labelling)
        # A payload's time for a label can be a second off the history's, so each stands for the nearest there.
        times = [_time(each) for each in self._labellings(marker)] or [answered]
        answered, asked = (min(times, key=lambda time: abs(time - at)) for at in (answered, _time(labelling)))
        return answered >= asked

    async def refusal_of(self, labelling: Labelling, redact: Redactor) -> ending.Ending | None:
        """Refuses a missed label if the issue was edited since: only the lost event had the labelled text."""
        if self.topic.is_pull:
            return None
        renamed = [event.created_at for event in self.events if event.event == "renamed"]
        edited = await self.client.last_edit(self.topic.number)
        if not any(at and at >= _time(labelling) for at in (*renamed, edited)):
            return None
        reason = (
            "this label's workflow run was replaced by a later one, and the issue has been edited since. "
            f"To have it worked on as it reads now, {ending.label_again(labelling.kind)}."
        )
        status = StatusComment(self.client, self.topic.number, marker_for(labelling.kind), redact, labelling.at)
        return await status.finish(ending.refused(reason))

    def _labellings(self, marker: Marker) -> list[Labelling]:
        """Each time that a person added one of the labels which the comment with that marker answers."""
        title, body = self.topic.title, self.topic.body or ""
        return [
            Labelling(label=label_of(kind), labeller=event.actor.login, title=title, body=body, at=event.created_at)
            for event in self.events
            if event.event == "labeled" and event.label and event.actor and not event.actor.is_bot
            for kind in kinds_of([event.label])
            if marker_for(kind) == marker
        ]


def _time(labelling: Labelling) -> datetime:
    assert labelling.at
    return labelling.at
