"""Runs two scripts against each other in a chosen order, always from the same starting rows."""

import re
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass, field

import psycopg

from harness.core.race import ScheduleStep, Side
from harness.dialects.postgresql.copies import copy_of
from harness.dialects.postgresql.race.client import TransactionClient, TransactionScript
from harness.dialects.postgresql.race.pauses import Footprint, Pause, row_versions
from harness.dialects.postgresql.race.snapshots import DatabaseSnapshot, SnapshotRestorer
from harness.dialects.postgresql.server import Postgres
from harness.dialects.postgresql.session import Session, limit_statements, open_session
from harness.evidence.deadline import Deadline
from harness.evidence.race.schedules import SIDES, Choice, Plan, ScheduleState

_POLL_SECONDS = 0.002
_OWN_RANGE = 1000
_WAITS_FOR = "SELECT %(others)s::int[] && (pg_blocking_pids(%(pid)s) || pg_safe_snapshot_blocking_pids(%(pid)s))"
_CHANGES_THE_CATALOG = re.compile(r"(?:CREATE(?! TEMP)|ALTER|DROP|REFRESH|ANALYZE|VACUUM|CLUSTER)\b")
_RELEASES = re.compile(r"advisory_unlock|^(?:COMMIT|END|ROLLBACK|ABORT|CALL|DO)\b", re.IGNORECASE)


@dataclass(frozen=True)
class ScheduleRun:
    scripts: tuple[TransactionScript, ...]
    choices: tuple[Choice, ...]
    steps: list[ScheduleStep]
    committed_steps: dict[Side, list[ScheduleStep]]
    committed: dict[Side, TransactionScript]
    """What took effect of each script."""
    snapshot: DatabaseSnapshot
    touched: frozenset[tuple[Side, int]]
    """The statements that met a row, by their position in the script."""
    pause: Pause | None

    @property
    def plan(self) -> Plan:
        return tuple(choice.side for choice in self.choices)


class ScheduleRunner:
    """A copy of the database, two sessions and an observer."""

    def __init__(
        self, server: Postgres, database: str, rows: str, deadline: Deadline, own_ranges: Sequence[str] = ()
    ) -> None:
        """Each side draws from a range of its own in the sequences named in `own_ranges`."""
        self._server, self._database, self._rows = server, database, rows
        self._deadline, self._own_ranges = deadline, own_ranges
        self._resources = ExitStack()
        self._left_behind: DatabaseSnapshot | None = None
        self._reusable, self._is_running = True, False

    def __enter__(self) -> "ScheduleRunner":
        self._open()
        return self

    def __exit__(self, *error: object) -> None:
        self._resources.close()

    @property
    def start(self) -> DatabaseSnapshot:
        return self._restorer.start

    def run(self, scripts: Sequence[TransactionScript], plan: Plan = (), pause: Pause | None = None) -> ScheduleRun:
        self._deadline.check()
        self._reset()
        self._reusable = not any(_CHANGES_THE_CATALOG.match(s.outline(2)) for it in scripts for s in it.statements)
        timeline: list[tuple[Side, int]] = []
        clients = {script.side: TransactionClient(script, self._session(script), timeline) for script in scripts}
        if pause:
            pause.hold(self._observer, clients["A"].pid)
        scheduler = _Scheduler(clients, self._observer, self._threads, is_paused=bool(pause))
        self._is_running = True
        scheduler.run(plan)
        self._is_running = False
        self._left_behind = self._restorer.read()
        return ScheduleRun(
            tuple(scripts),
            tuple(scheduler.choices),
            [scheduler.step(side, index) for side, index in timeline],
            {side: client.committed_steps for side, client in clients.items()},
            {side: client.script.first(client.committed_statements) for side, client in clients.items()},
            self._left_behind,
            frozenset((side, position) for side, client in clients.items() for position in client.touched),
            pause,
        )

    def footprint(self, script: TransactionScript) -> Footprint:
        self._reset()
        before = row_versions(self._observer)
        growth = self.run([script]).snapshot.growth_since(self.start)
        after = row_versions(self._observer)
        return Footprint(frozenset(row for row, mark in before.items() if after.get(row) != mark), growth)

    def _open(self) -> None:
        with ExitStack() as stack:
            self._threads = stack.enter_context(ThreadPoolExecutor(len(SIDES)))
            copy = stack.enter_context(copy_of(self._server, self._database))
            self._observer = stack.enter_context(self._server.connect(copy))
            self._observer.execute("SET client_encoding = 'UTF8'; SET synchronous_commit = off; SET jit = off")
            limit_statements(self._observer, self._deadline.statement_seconds)
            if self._rows:
                self._observer.execute(self._rows.encode())
            for sequence in self._own_ranges:
                self._observer.execute(f"ALTER SEQUENCE {sequence} CACHE {_OWN_RANGE}".encode())
            self._restorer = SnapshotRestorer(self._observer)
            self._sessions = {side: stack.enter_context(open_session(self._server, copy, "", 0)) for side in SIDES}
            stack.callback(self._interrupt, [s.connection.info.backend_pid for s in self._sessions.values()])
            self._resources = stack.pop_all()

    def _interrupt(self, pids: list[int]) -> None:
        """A session cannot be closed while a thread waits in it."""
        for pid in pids if self._is_running else ():
            self._server.terminate(pid)
        self._threads.shutdown()

    def _reset(self) -> None:
        if self._left_behind and not (self._reusable and self._restorer.restore(self._left_behind)):
            self._resources.close()
            self._open()
        self._left_behind = None
        for seed, session in enumerate(self._sessions.values()):
            setup = ["DISCARD SEQUENCES", "SET client_encoding = 'UTF8'", f"SELECT setseed({seed})"]
            session.connection.execute(";".join(setup).encode())
            for sequence in self._own_ranges:
                session.connection.execute("SELECT nextval(%s)", [sequence], prepare=False)

    def _session(self, script: TransactionScript) -> Session:
        session = self._sessions[script.side]
        session.file, session.seconds = script.name, self._deadline.statement_seconds
        return session


@dataclass
class _Scheduler:
    """Moves the two clients in turn, and watches which of them waits for a lock."""

    clients: dict[Side, TransactionClient]
    observer: psycopg.Connection
    threads: ThreadPoolExecutor
    is_paused: bool
    """The observer holds the lock of a `Pause`."""
    choices: list[Choice] = field(default_factory=list)
    _moves: list[Side] = field(default_factory=list)
    _events: list[tuple[Side, int, int]] = field(default_factory=list)
    _waited: set[tuple[Side, int]] = field(default_factory=set)
    _running: dict[Side, Future[None]] = field(default_factory=dict)

    def run(self, plan: Plan) -> None:
        while ready := [s for s, client in self.clients.items() if s not in self._running and not client.finished]:
            side = self._moves[-1] if self._moves and self._moves[-1] in ready else ready[0]
            if len(ready) > 1:
                side = plan[len(self.choices)] if len(self.choices) < len(plan) else side
                self.choices.append(Choice(ScheduleState(self._made(), tuple(self._events)), side))
            self._move(side)
            if self.is_paused and all(s in self._running or client.finished for s, client in self.clients.items()):
                self.observer.execute("ROLLBACK")
                self.is_paused = False
                self._settle()

    def step(self, side: Side, index: int) -> ScheduleStep:
        return self.clients[side].steps[index].model_copy(update={"waited": (side, index) in self._waited})

    def _made(self) -> tuple[int, int]:
        return self._moves.count("A"), self._moves.count("B")

    def _move(self, side: Side) -> None:
        client = self.clients[side]
        first = len(client.steps)
        self._moves.append(side)
        contended = bool(self._running)
        # The server aborts whichever side looks for the deadlock first. Let that be the side that closes it.
        patience = "5ms" if contended else "10s"
        if self.is_paused:
            patience = "100ms" if side == "A" else "10s"
        self._running[side] = self.threads.submit(client.move, deadlock_timeout=patience)
        self._settle()
        released = any(step.error or _RELEASES.search(step.sql) for step in client.steps[first:])
        if contended or self._running or released or not client.session.in_transaction:
            self._events.append((side, *self._made()))

    def _settle(self) -> None:
        """Return once nobody is working. If the sides wait for each other, the server breaks the deadlock first."""
        while self._running:
            wait(self._running.values(), _POLL_SECONDS)
            for side in [side for side, move in self._running.items() if move.done()]:
                self._running.pop(side).result()
            waiting = [side for side in self._running if self._is_waiting(side)]
            if len(waiting) == len(self._running) and (len(waiting) == 1 or self.is_paused):
                self._waited.update((side, len(self.clients[side].steps)) for side in waiting)
                return

    def _is_waiting(self, side: Side) -> bool:
        others = [client.pid for other, client in self.clients.items() if other != side]
        pids = {"pid": self.clients[side].pid, "others": [*others, self.observer.info.backend_pid]}
        return bool(next(self.observer.execute(_WAITS_FOR, pids))[0])
