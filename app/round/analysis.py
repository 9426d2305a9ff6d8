"""`agent:analyze`: findings in the code as it is, as one comment on the issue."""

from app.round.assignment import AnalysisOrder, Assignment
from app.round.conversation import base_asked_for
from app.round.ending import Ending
from app.round.reading import ending_of, read_code
from app.round.request import Labelling
from app.round.status import marker_for
from app.round.supervision import Supervisor, read_policy
from app.round.visit import Visit
from app.round.watch import Watch
from harness.report import inert
from harness.report.markdown import render_markdown


async def analyze(visit: Visit, labelling: Labelling) -> Ending:
    number, text = visit.request.number, labelling.text
    status = visit.status(number, marker_for("analyze"))
    supervisor = Supervisor(visit, status, Watch(visit.writers, "analyze", number, text.at, text=text))
    async with status.working():
        end = await ending_of(_report(visit, labelling, supervisor), supervisor)
    return await status.tell(end)


async def _report(visit: Visit, labelling: Labelling, supervisor: Supervisor) -> Ending:
    body, clone = labelling.text.body, await visit.new_clone()
    branch = base_asked_for([body]) or visit.repository.default_branch
    commit = await visit.fetch_branch(clone, branch)
    await clone.check_out(commit)

    def assignment(run_id: str, money: float | None) -> Assignment:
        words = f"{labelling.text.title}\n\n{body}"
        return Assignment(analysis=AnalysisOrder(run_id=run_id, folder=clone.folder, words=words, max_cost=money))

    report = await read_code(supervisor, await read_policy(clone, commit), assignment)
    context = f"Analysed {inert.code(branch)} at {commit.id[:12]}. Nothing was changed."
    return Ending(report.status, render_markdown(report, context=context))
