"""Runs a project's tests on any tree: on several cores, in the background, or only once."""

import contextlib
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from harness.checks.pairing.changes import ChangedSql
from harness.checks.suite.layout import is_file_of_tests
from harness.checks.suite.observe import Observed, RunOptions, TestResult, gather, start_observed, tests_so_far
from harness.checks.suite.progress import now_and_then
from harness.checks.suite.shares import joined, shares_of
from harness.languages.registry import is_program
from harness.project import PreparedProject, TestEnvironment
from harness.workspace.process import Process
from harness.workspace.tree import Tree
from harness.workspace.working_copy import changed_paths

_MOST_REMEMBERED = 2
_MOST_CORES = 8
_SLOWDOWN_OF_A_TEST = 10
LEAST_TEST_SECONDS = 90.0
ENDED = "the run ended"
_T = TypeVar("_T")

Timings = Mapping[str, TestResult]
"""An earlier run's tests, by which a run is split over the cores. Empty where there was none."""


def has_log(prepared: PreparedProject) -> bool:
    """Whether a run on its test environments can serve the checks on the database too."""
    return bool(prepared.project.databases) and prepared.for_engines is prepared


@dataclass
class Job:
    """The processes of one run, or of several in a row, so that another thread can stop them."""

    whose: str = "the"
    is_awaited: bool = True
    """One that holds nobody up says nothing."""
    _started: list[tuple[TestEnvironment, Process]] = field(default_factory=list)
    _seen: dict[str, TestResult] = field(default_factory=dict)
    _stopped: str = ""

    def add(self, test_env: TestEnvironment, process: Process) -> None:
        self._started.append((test_env, process))
        if self._stopped:
            process.kill(self._stopped)

    def stop(self, reason: str) -> None:
        self._stopped = self._stopped or reason
        for _, process in list(self._started):
            process.kill(self._stopped)

    def count(self, tests: Mapping[str, TestResult]) -> None:
        self._seen = {**self._seen, **tests}

    def progress(self) -> str:
        for test_env, process in list(self._started):
            if process.running:
                self.count(tests_so_far(test_env) or {})
        outcomes = [result.outcome for result in self._seen.values()]
        done = len(outcomes) - outcomes.count("unrun")
        # Some runners do not know their tests beforehand.
        count = f": {done:,} of {len(outcomes):,} done" if done < len(outcomes) else f": {done:,} done" * bool(done)
        return f"Running {self.whose} tests{count}"


def in_background(work: Callable[[], _T]) -> Future[_T]:
    future = (pool := ThreadPoolExecutor(1)).submit(work)
    pool.shutdown(wait=False)
    return future


class Launcher:
    def __init__(self, prepared: PreparedProject, progress: Callable[[str], None]) -> None:
        self.prepared = prepared
        self.progress = progress
        self.stand_ins: list[str] = []
        self.litter: set[str] = set()
        """What the tests write into the repository. Known once the baseline has run."""
        self._once: dict[tuple[str, ...], tuple[Job, Future[Observed]]] = {}
        self._slowest = 0.0
        """How long the base's slowest test takes, once that is known."""
        self._litter_turn = threading.Lock()

    def run(
        self,
        command: str,
        tree: Tree,
        options: RunOptions,
        seconds: float,
        sql: Sequence[ChangedSql] = (),
        *,
        split_by: Timings | None = None,
        job: Job | None = None,
    ) -> Observed:
        """Without `split_by`, the tests run in one process and in their own order."""
        running = job or Job()
        self._slowest = max([self._slowest, *(result.seconds for result in (split_by or {}).values())])
        patience = _SLOWDOWN_OF_A_TEST * self._slowest if self._slowest else seconds / 3
        options = options.but(test_seconds=max(LEAST_TEST_SECONDS, patience))

        def run_share(share: RunOptions) -> Observed:
            with self.prepared.test_env(tree) as test_env:
                observed = self.run_on(test_env, command, share, seconds, sql, running)
                if tree.id == self.prepared.checkout.base.id:
                    with self._litter_turn:
                        self.litter = self.litter | changed_paths(tree, test_env.code.source)
                return observed

        shares = [options] if split_by is None else shares_of(options, self._test_files(tree), split_by, self._cores)
        with self._telling(running), ThreadPoolExecutor(len(shares)) as pool:
            try:
                others = pool.map(run_share, shares[1:])
                return joined([run_share(shares[0]), *others])
            except BaseException:
                running.stop(ENDED)
                raise

    def run_on(
        self,
        test_env: TestEnvironment,
        command: str,
        options: RunOptions,
        seconds: float,
        sql: Sequence[ChangedSql] = (),
        job: Job | None = None,
    ) -> Observed:
        options = options.but(stand_ins=self.stand_ins, timeline=options.timeline and has_log(self.prepared))
        running = job or Job()
        running.add(test_env, process := start_observed(test_env, command, options))
        with contextlib.nullcontext() if job else self._telling(running):
            done = process.finish(seconds)
        observed = gather(test_env, done, options, sql)
        running.count(observed.tests or {})
        return observed

    def start_once(
        self, command: str, tree: Tree, options: RunOptions, seconds: float, split_by: Timings | None = None
    ) -> Callable[[], Observed]:
        """For the base's code, which stays the same from one submission to the next. Gives what waits for the run."""
        key = (command, tree.id, options.but(only_tests=sorted(set(options.only_tests))).model_dump_json())
        job, future = self._once.pop(key, (Job(), None))
        if not future or (future.done() and (future.exception() or not future.result().complete)):
            job = Job("the base's", is_awaited=False)
            future = in_background(lambda: self.run(command, tree, options, seconds, split_by=split_by, job=job))
        self._once[key] = job, future
        self._forget(keep=_MOST_REMEMBERED)

        def result() -> Observed:
            job.is_awaited = True
            return future.result()

        return result

    def close(self) -> None:
        self._forget(keep=0)

    def _forget(self, keep: int) -> None:
        while len(self._once) > keep:
            job, future = self._once.pop(next(iter(self._once)))
            job.stop(ENDED)
            future.exception()

    def _telling(self, job: Job) -> contextlib.AbstractContextManager[None]:
        return now_and_then(lambda: self.progress(job.progress()) if job.is_awaited else None)

    def _test_files(self, tree: Tree) -> list[str]:
        return [
            path
            for path in tree.files
            if is_file_of_tests(path, tree) and is_program(path) and self.prepared.project.holds(path)
        ]

    @property
    def _cores(self) -> int:
        """Runs keep out of each other's way only with servers, ports and files of their own."""
        if not (self.prepared.is_private and self.prepared.sandbox.isolated):
            return 1
        return self.prepared.limits.cores or min(len(os.sched_getaffinity(0)), _MOST_CORES)
