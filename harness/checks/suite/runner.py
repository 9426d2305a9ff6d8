"""One project's test suite, with its baseline: what the tests do on the base."""

import functools
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import replace

from harness.checks.pieces import cut
from harness.checks.suite.known_runs import KnownRuns
from harness.checks.suite.launcher import ENDED, Job, Launcher, Timings, in_background
from harness.checks.suite.observe import Observed, RunOptions
from harness.checks.suite.selection import Selection
from harness.core.errors import QuerywrightError
from harness.project import PreparedProject
from harness.workspace.change import Change
from harness.workspace.tree import Tree

_STAND_IN_ROUNDS = 5
# Below this, one run of everything is quicker than starting the runner for each part.
_QUICK_SECONDS = 30
SMALL_SUITE = 200
_WAITED_FOR = "a submission was waiting"


def is_large(run: Observed) -> bool:
    """Whether it pays to remember a run, and to spare its tests."""
    return run.tests is not None and (len(run.tests) > SMALL_SUITE or run.done.seconds >= _QUICK_SECONDS)


def timings_of(run: Observed | None) -> Timings | None:
    """None for a runner that names no tests, which cannot be told to leave any out."""
    return None if not run or run.tests is None else run.tests if run.complete else {}


class Suite(Launcher):
    def __init__(
        self, prepared: PreparedProject, *, allow_stand_ins: bool, progress: Callable[[str], None] = lambda _: None
    ) -> None:
        super().__init__(prepared, progress)
        self.completed_baseline: Observed | None = None
        """A baseline that was cut short, with what was run on the base later to make up for it."""
        self._allow_stand_ins = allow_stand_ins
        self._baseline: Future[Observed | None] = Future()
        self._started_at: float | None = None
        self._job = Job(is_awaited=False)

    def start_baseline(self, seconds: float) -> None:
        """Run the base's tests in the background, while the model reads."""
        self._job = Job("the base's", self._job.is_awaited)
        self._started_at, self.completed_baseline = time.monotonic(), None
        self._baseline = in_background(lambda: self._run_baseline(seconds))

    def baseline(self) -> Observed | None:
        """None if the base has no tests. A slow one is not waited for: what it lacks is run when it is needed."""
        assert self._started_at is not None
        if not wait([self._baseline], _QUICK_SECONDS - (time.monotonic() - self._started_at)).done:
            self._stop(_WAITED_FOR)
        return self._baseline.result()

    def whole_baseline(self, seconds: float) -> Observed | None:
        """For a patch that needs only a few tests once the base's are known. One that was stopped goes on."""
        was_awaited, self._job.is_awaited, deadline = self._job.is_awaited, True, time.monotonic() + seconds
        if not wait([self._baseline], seconds).done:
            self._stop("the time for the base's tests was over")
        so_far, left = self._baseline.result(), deadline - time.monotonic()
        # One that used up its own time gets this once more, if it is large enough to have been remembered.
        is_resumable = so_far and so_far.done.killed and is_large(so_far) and not was_awaited
        if so_far and left > 0 and (so_far.done.killed == _WAITED_FOR or is_resumable):
            self.start_baseline(left)
        return self._baseline.result()

    def remember(self, tree: Tree, run: Observed) -> None:
        is_intact = run.complete or run.done.killed
        if is_large(run) and is_intact and run.having("passed") and not self.stand_ins:
            KnownRuns(self.prepared).keep(tree, run, sorted(self.litter))

    @property
    def is_slow(self) -> bool:
        baseline = self.baseline()
        return bool(baseline and (baseline.done.killed or baseline.done.seconds > _QUICK_SECONDS))

    @property
    def expected_seconds(self) -> float:
        """How long the baseline took, or 0 while that is unknown."""
        finished = self._baseline.done() and not self._baseline.exception() and self._baseline.result()
        return finished.done.seconds if finished else 0.0

    @functools.cached_property
    def for_engines(self) -> "Suite":
        """On servers whose statements are logged and on which the evidence engines can work."""
        prepared = self.prepared.for_engines
        return self if prepared is self.prepared else Suite(prepared, allow_stand_ins=False, progress=self.progress)

    @functools.cached_property
    def private(self) -> "Suite":
        """On our own servers, for work that takes a superuser. Ask `why_not_private` first."""
        if self.prepared.is_private:
            return self
        return Suite(replace(self.prepared, supplied={}, gaps=[]), allow_stand_ins=False, progress=self.progress)

    @functools.cached_property
    def why_not_private(self) -> str:
        """What our own servers lack that the supplied ones have, such as an extension. Empty if they will do."""
        if self.prepared.is_private:
            return ""
        try:
            self.private.prepared.warm_up(lambda _: None)
        except QuerywrightError as error:
            return str(error)
        return " ".join(gap for gap in self.private.prepared.gaps if gap not in self.prepared.gaps)

    def missing_modules(self, run: Observed) -> list[str]:
        """Packages that the run could not import and that are no part of the repository."""
        text = "\n".join([run.done.output, *(result.message for result in (run.tests or {}).values())])
        missing = self.prepared.project.runner.missing_modules(text, self.prepared.checkout.base.files)
        return [] if run.done.ok else sorted(missing)

    def close(self) -> None:
        if self._started_at is not None:
            self._stop(ENDED)
        super().close()
        if (other := vars(self).get("for_engines")) and other is not self:
            other.close()

    def _stop(self, reason: str) -> None:
        self._job.stop(reason)
        wait([self._baseline])

    def _run_baseline(self, seconds: float) -> Observed | None:
        if not (command := self.prepared.project.test):
            return None
        base, options = self.prepared.checkout.base, RunOptions(timeline=True, map=True, serial=True)
        known = KnownRuns(self.prepared).nearest(base)
        self.litter = self.litter.union(known.litter if known else ())
        if known and known.tree.id == base.id and known.observed.complete:
            return known.observed
        timings = timings_of(known.observed) if known else {}
        on_base = functools.partial(self.run, command, base, seconds=seconds, split_by=timings, job=self._job)
        if known:
            change = Change(known.tree, base)
            schema = {path for tree in (known.tree, base) for path in self.prepared.schema_paths(tree)}
            selection = Selection(change, cut(change, schema))
            if selection.is_idle and known.observed.complete and not any(map(known.observed.map.has_run, change.paths)):
                return known.observed
            spared = selection.unaffected(known.observed)
            run = with_time_of_carried(selection.run(known.observed, spared, options, on_base))
        else:
            run = on_base(options)
        for _ in range(_STAND_IN_ROUNDS if self._allow_stand_ins else 0):
            if not (missing := self.missing_modules(run)):
                break
            self.stand_ins = self.stand_ins + missing
            run = on_base(options)
        self.remember(base, run)
        return run


def with_time_of_carried(run: Observed) -> Observed:
    """As a baseline, it has to tell how long all the tests take."""
    seconds = sum(result.seconds for test, result in (run.tests or {}).items() if test in run.carried)
    return replace(run, done=replace(run.done, seconds=run.done.seconds + seconds))
