"""A case's script in the place of a test."""

from collections.abc import Iterator
from contextlib import contextmanager

from harness.checks.context import CheckContext
from harness.checks.replay.stopped_test import StoppedProcess, stopped_test
from harness.checks.suite.cases import case_command, loaded_case
from harness.checks.suite.observe import ReplayOptions, RunOptions
from harness.core.records import Case
from harness.evidence.deadline import Deadline
from harness.evidence.replay.interfaces import NotReplayable
from harness.project import PreparedProject
from harness.workspace.tree import Tree


@contextmanager
def stopped_case(
    context: CheckContext, case: Case, prepared: PreparedProject, tree: Tree, replay: ReplayOptions, deadline: Deadline
) -> Iterator[StoppedProcess]:
    with loaded_case(case, prepared, tree, deadline.seconds) as loaded:
        if loaded.failure:
            raise NotReplayable("the case's rows do not load on both sides")
        command, options = case_command(case, loaded.test_env, RunOptions(report=False, test_files=context.test_files))
        with stopped_test(loaded.test_env, command, options, replay, deadline) as process:
            yield process
