"""Answers the harness's commands from inside a stopped test."""

from __future__ import annotations

import asyncio
import inspect
import io
import json
import logging
import reprlib
import threading
from collections.abc import Callable, Coroutine
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

from ..entries import FRAMEWORK_ENTRIES, function_in
from ..report import OPTIONS
from ..seeding import seed
from . import arguments, results
from .borrowing import borrowed
from .clock import Clock, timers_held
from .connections import Connections, awaited, loaded, release
from .frameworks import ProcessState, cache_tables, column_choices, current_flask_app, in_another_thread
from .lines import LINES
from .mocks import MockCalls


def run_to_end(steps: Coroutine[Any, Any, Any]) -> Any:
    """The worker is written as coroutines, and for an entry that is none they never wait."""
    try:
        steps.send(None)
    except StopIteration as end:
        return end.value
    raise RuntimeError("A call that is not asynchronous waited for an event loop.")


class Callee(NamedTuple):
    entry: str
    function: Any
    own: dict[str, Any]
    """This side's arguments."""


class Worker:
    def __init__(self, entry: str, function: Any, resolve: Callable[[str], Any]) -> None:
        self.is_serving = False
        self.is_async = inspect.iscoroutinefunction(function)
        self._entry, self._stopped_at, self._function = entry, function, function
        self._is_borrowed = bool(OPTIONS["replay"]["instead"])
        if self._is_borrowed:
            self._entry = OPTIONS["replay"]["instead"]
            self._owner, _, member = resolve(self._entry)
            self._function = function_in(member)
        self._signature, self._resolve = inspect.signature(self._function), resolve
        self._rivals: dict[str, tuple[Callee, dict[str, Any]]] = {}
        self._connections = Connections(self.is_async)
        self._own: dict[str, Any] = {}
        self._tasks: list[Any] = []
        self._writing = threading.Lock()
        folder = Path(OPTIONS["replay"]["folder"])
        self._commands, self._replies = (folder / "commands").open("rb"), (folder / "replies").open("wb")
        self._clock, self._state, self._mocks = Clock(), ProcessState(), MockCalls()

    async def serve(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Until the harness lets the test go on to its next call of the entry."""
        self.is_serving = True
        logging.disable(logging.CRITICAL)
        with timers_held():
            await self._serve(args, kwargs)
        self.is_serving = False

    async def _serve(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._reply(await self._or_problem(self._stop(args, kwargs)))
        while (command := json.loads(await self._read()))["do"] != "resume":
            if command["do"] == "race":
                self._start(command)
            else:
                self._reply(await self._or_problem(getattr(self, f"_{command['do']}")(command)))

    async def _read(self) -> bytes:
        if self.is_async and self._tasks:  # The callers in a race need the event loop meanwhile.
            return await asyncio.get_running_loop().run_in_executor(None, self._commands.readline)
        return self._commands.readline()

    def _reply(self, message: dict[str, Any]) -> None:
        with self._writing:
            self._replies.write(json.dumps(message).encode() + b"\n")
            self._replies.flush()

    async def _or_problem(self, steps: Coroutine[Any, Any, dict[str, Any]]) -> dict[str, Any]:
        try:
            return await steps
        except Exception as error:
            return {"problem": str(error) if type(error) is LookupError else f"{type(error).__name__}: {error}"}

    async def _stop(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        await self._connections.leave_the_tests_transaction()
        if OPTIONS["script"]:  # It has imported more since the entry's module.
            self._state = ProcessState()
        if source := OPTIONS["replay"]["reference"]:
            names: dict[str, Any] = {}
            exec(compile(source, "<reference>", "exec", dont_inherit=True), names)
            self._function = names["reference"]
        self._own = dict(inspect.signature(self._stopped_at).bind(*args, **kwargs).arguments)
        if self._is_borrowed:
            self._own = borrowed(self._function, self._owner, self._own if OPTIONS["replay"]["entry"] else kwargs)
        the_frameworks = [name for name in ("self", "app", "cli") if self._entry in FRAMEWORK_ENTRIES]
        text, references = arguments.encode(self._own, the_frameworks, is_borrowed=self._is_borrowed)
        await self._connections.end_transactions(commit=False)
        stop = {"arguments": text, "references": references, "clock": self._clock.now(), "choices": column_choices()}
        return {
            **stop,
            "call": _described(self._entry, self._own),
            "calls_rivals": True,
            "cache_tables": cache_tables(),
        }

    async def _call(self, command: dict[str, Any]) -> dict[str, Any]:
        self._state.reset()
        self._tasks.clear()
        self._mocks.clear()
        seed(command["seed"])
        self._clock.frozen_at, self._clock.was_read = command["clock"], False
        LINES.clear()
        try:
            with redirect_stdout(io.StringIO()) as printed:
                reply = await self._run(command, Callee(self._entry, self._function, self._own))
        finally:
            self._clock.frozen_at = None
        if error := self._state.request_error:
            reply = {**_raised(error), "call": reply["call"]}
        reply.update(mail=results.tree(self._state.mail()), printed=results.tree(printed.getvalue()))
        if not OPTIONS["replay"]["reference"]:
            reply["to_mocks"] = results.tree(self._mocks.text())
        if command["is_first"]:
            self._connections.find()
        is_open = self._connections.have_a_transaction()
        return {**reply, "lines": sorted(LINES), "read_clock": self._clock.was_read, "is_open": is_open}

    async def _run(self, command: dict[str, Any], callee: Callee) -> dict[str, Any]:
        entry, function, own = callee
        signature = inspect.signature(function) if command["rival"] else self._signature
        decoding = (arguments.decode, command["arguments"], command["keys"], own)
        spawn = self.is_async and loaded("sqlalchemy.ext.asyncio", "AsyncSession") and command["keys"]
        given = await loaded("sqlalchemy.util", "greenlet_spawn")(*decoding) if spawn else decoding[0](*decoding[1:])
        if entry not in FRAMEWORK_ENTRIES:
            given = arguments.with_other_options(given, command["numbers"], command["flips"])
            given = arguments.in_other_order(given) if command["in_other_order"] else given
        call = _described(entry, given)
        if unknown := given.keys() - signature.parameters.keys():
            raise LookupError(f"the base's version has no parameter `{min(unknown)}`")
        bound = inspect.BoundArguments(signature, given)
        signature.bind(*bound.args, **bound.kwargs)
        try:
            value = await awaited(function(*bound.args, **bound.kwargs))
            reply = {"result": await results.of_entry(entry, value), "call": call}
        except (Exception, SystemExit) as error:
            return {**_raised(error), "call": call}
        if value is None:
            reply["arguments"] = results.tree({name: each for name, each in given.items() if each is not own.get(name)})
        return reply

    async def _finish(self, command: dict[str, Any]) -> dict[str, Any]:
        await self._connections.end_transactions(command["commit"])
        return {}

    async def _settle(self, command: dict[str, Any]) -> dict[str, Any]:
        """Python's drivers send a statement only while its caller waits."""
        return {}

    async def _ask(self, command: dict[str, Any]) -> dict[str, Any]:
        return {"result": await self._connections.ask_each(command["query"])}

    def _start(self, command: dict[str, Any]) -> None:
        """One caller of a race. It replies when it ends, which may be after a later one."""
        if command["is_first"]:
            self._state.reset()
            seed(command["seed"])
        self._clock.frozen_at = command["clock"]

        callee = Callee(self._entry, self._function, self._own)
        if command["rival"]:
            try:
                callee, its_arguments = self._rival(command["rival"])
            except Exception as error:
                self._reply({"problem": f"{type(error).__name__}: {error}", "caller": command["caller"]})
                return
            command = {**command, **its_arguments}

        async def call() -> dict[str, Any]:
            own = await arguments.for_a_second_caller(callee.own)
            handles, reply = arguments.handles_in(own), {"raised": "?"}
            try:
                return (reply := await self._run(command, callee._replace(own=own)))
            finally:
                for handle in handles:
                    await release(handle, commit="raised" not in reply)
                    await awaited(handle.close())

        async def answer() -> None:
            self._reply({**await self._or_problem(call()), "caller": command["caller"]})

        def in_thread(flask_app: Any) -> None:
            with in_another_thread(flask_app):
                reply = run_to_end(self._or_problem(call()))
            self._reply({**reply, "caller": command["caller"]})

        if self.is_async:
            self._tasks.append(asyncio.ensure_future(answer()))
        else:
            threading.Thread(target=in_thread, args=(current_flask_app(),), daemon=True).start()

    def _rival(self, name: str) -> tuple[Callee, dict[str, Any]]:
        """With what takes the place of the command's arguments."""
        if name not in self._rivals:
            owner, _, member = self._resolve(name)
            function = function_in(member)
            if inspect.iscoroutinefunction(function) != self.is_async:
                raise LookupError("only one of the two is a coroutine")
            own = borrowed(function, owner, self._own)
            text, references = arguments.encode(own, (), is_borrowed=True)
            given = {"arguments": text, "keys": [each["key"] for each in references], "numbers": {}, "flips": 0}
            self._rivals[name] = Callee(name, function, own), given
        return self._rivals[name]


def _raised(error: BaseException) -> dict[str, Any]:
    causes, cause = [], error
    while cause is not None and cause not in causes:
        causes.append(cause)
        cause = cause.__cause__ or cause.__context__  # type: ignore[assignment]
    codes = (getattr(each, "sqlstate", None) or getattr(each, "pgcode", None) for each in causes)
    return {
        "raised": type(error).__name__,
        "message": str(error).strip().partition("\n")[0].encode(errors="replace").decode()[:300],
        "sqlstate": str(next(filter(None, codes), "")),
        "is_crash": isinstance(error, (TypeError, AttributeError, LookupError, ValueError, ArithmeticError)),
    }


def _described(entry: str, given: dict[str, Any]) -> str:
    """Such as `POST /orders/7/`, or `transfer(db, source=1, target=2)`."""
    if environ := given.get("environ") if entry in FRAMEWORK_ENTRIES else None:
        query = environ.get("QUERY_STRING")
        return f"{environ.get('REQUEST_METHOD')} {environ.get('PATH_INFO')}" + (f"?{query}" if query else "")
    if entry in FRAMEWORK_ENTRIES and "request" in given:
        return f"{given['request'].method} {given['request'].url.raw_path.decode()}"
    shown = (name if (text := _shown(value)) is None else f"{name}={text}" for name, value in given.items())
    return f"{entry.partition(':')[2]}({', '.join(shown)})"


def _shown(value: Any) -> str | None:
    if arguments.is_django_object(value) or arguments.sqlalchemy_state(value):
        state = arguments.sqlalchemy_state(value)
        return f"<{type(value).__name__} {(state.identity or [None])[0] if state else value.pk}>"
    is_plain = type(value).__module__ in ("builtins", "datetime", "decimal", "uuid")
    return (reprlib.repr(value) if type(value).__module__ == "builtins" else str(value)) if is_plain else None
