"""Runs one test until it calls production code, and talks to it there through two pipes."""

import os
import select
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from harness.checks.pairing.traffic import Traffic
from harness.checks.suite.observe import ReplayOptions, RunOptions, start_observed
from harness.core.base import Record
from harness.core.engines import Engine
from harness.core.text import one_line
from harness.dialects.database import ServedDatabase
from harness.dialects.registry import dialect_of
from harness.evidence.deadline import Deadline, OutOfTime
from harness.evidence.replay.interfaces import Message, NotReplayable, RowStore, StoppedTest
from harness.evidence.replay.messages import StoppedCall
from harness.project import TestEnvironment
from harness.sql.parse import Sql
from harness.workspace.process import Process

_CALL_SECONDS = 60
_MOST_REPLY_BYTES = 16 * 2**20
_POLL_SECONDS = 0.05


class StoppedProcess(StoppedTest):
    def __init__(self, test_env: TestEnvironment, process: Process, pipes: list[int], deadline: Deadline) -> None:
        self._test_env, self._process, self._deadline = test_env, process, deadline
        self._commands, self._replies = pipes
        self._unread = bytearray()
        self._engine: Engine | None = None
        self._name = ""
        """Of the database that is reset."""
        self._databases: dict[Engine, str] = {}
        """Those that the test had used last when it first stopped. It may have made them itself."""
        self._log_positions: dict[ServedDatabase, int] = {}

    def send(self, command: Record) -> None:
        data, started = memoryview(command.model_dump_json().encode() + b"\n"), time.monotonic()
        while data:
            if select.select([], [self._commands], [], _POLL_SECONDS)[1]:
                data = data[os.write(self._commands, data) :]
            else:
                self._check(started, _CALL_SECONDS)

    def has_replied(self, seconds: float) -> bool:
        if not self._unread.endswith(b"\n") and select.select([self._replies], [], [], seconds)[0]:
            self._unread += os.read(self._replies, 2**20)
        if len(self._unread) > _MOST_REPLY_BYTES:
            raise NotReplayable(f"a call's result is over the limit of {_MOST_REPLY_BYTES:,} bytes")
        return b"\n" in self._unread

    def receive(self, kind: type[Message]) -> Message:
        started = time.monotonic()
        while not self.has_replied(_POLL_SECONDS):
            # Before its first stop, a test may have a whole database to build.
            self._check(started, float("inf") if kind is StoppedCall else _CALL_SECONDS)
        line, _, self._unread = self._unread.partition(b"\n")
        if kind is StoppedCall:
            self._log_positions = {each: each.log_position() for each in self._test_env.servers}
            # At a later stop the store is open already.
            self._databases = {**{each.engine: each.database for each in self._test_env.received()}, **self._databases}
            self._test_env.forget_statements()
        else:
            self._check_other_databases()
        try:
            return kind.model_validate_json(line)
        except ValueError as error:
            raise NotReplayable(f"a call's result could not be read ({one_line(str(error), 120)})") from error

    def _check_other_databases(self) -> None:
        """Their rows are neither varied nor compared, so a call that uses one shows nothing either way."""
        for served, position in self._log_positions.items():
            if served.engine != self._engine and next(served.received(position), None):
                raise NotReplayable(
                    f"it also uses {dialect_of(served.engine).title}, and replay resets only one database"
                )

    def _check(self, started: float, seconds: float) -> None:
        self._deadline.check_while_shrinking()
        if not self._process.running:
            raise NotReplayable("the test ended before it made a call that reaches the change")
        if time.monotonic() - started > seconds:
            raise OutOfTime(f"A call did not end within the limit of {_CALL_SECONDS} s.")

    def statements(self) -> list[Sql]:
        sent = Traffic.of(self._test_env.received(), [], []).sent
        self._test_env.forget_statements()
        used = {each.received.database for each in sent if each.received.engine == self._engine and each.is_query}
        if others := used - {"", self._name}:
            raise NotReplayable(f"it also uses the database {min(others)}, and replay resets only one")
        return [each.sql for each in sent]

    @contextmanager
    def row_store(self, engine: Engine) -> Iterator[RowStore]:
        main, self._engine = self._test_env.database(engine), engine
        self._name = self._databases.get(engine) or main.name
        with main.server.database(self._name).row_store() as store:
            yield store


@contextmanager
def stopped_test(
    test_env: TestEnvironment, command: str, options: RunOptions, replay: ReplayOptions, deadline: Deadline
) -> Iterator[StoppedProcess]:
    with ExitStack() as stack:
        pipes = []
        # They are opened before any of the repository's code runs, which could put a link in their place.
        for name in ("commands", "replies"):
            os.mkfifo(test_env.exchange.source / name)
            pipes.append(os.open(test_env.exchange.source / name, os.O_RDWR | os.O_NONBLOCK))
            stack.callback(os.close, pipes[-1])
        replay = replay.model_copy(update={"folder": str(test_env.sandbox.inside(test_env.exchange))})
        process = start_observed(test_env, command, options.but(replay=replay))
        stack.callback(process.kill)
        yield StoppedProcess(test_env, process, pipes, deadline)
