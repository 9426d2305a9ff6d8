"""Starts the receiver, the worker or both, and stops them on a signal."""

import asyncio
import gc
import signal
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import structlog
import uvicorn

from app.logs import start_logging
from app.service.private_redis import private_redis
from app.service.queue import Queue
from app.service.settings import ReceiverSettings, ServiceSettings
from app.service.store import open_redis
from app.service.webhook import create_receiver
from harness.core.errors import QuerywrightError
from harness.core.settings import Settings

Part = Callable[[Queue], Awaitable[None]]

_DRAIN_SECONDS = 10

log = structlog.get_logger()


def run_server(host: str, port: int, *, with_worker: bool) -> None:
    settings = ReceiverSettings.load()
    parts: list[Part] = [_worker()] if with_worker else []
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        if with_worker and not settings.redis_url:
            url = stack.enter_context(private_redis(Settings.load().state_dir.expanduser() / "queue"))
        else:
            url = _shared_redis(settings)
        asyncio.run(_run(url, [*parts, lambda queue: _receive(settings, queue, listener)]))


def run_worker() -> None:
    work = _worker()
    asyncio.run(_run(_shared_redis(ServiceSettings.load()), [work]))


def _worker() -> Part:
    # A receiver on its own need not load GitHub's client or the round.
    from app.service.worker import RoundWorker

    return RoundWorker.load().work


def _shared_redis(settings: ServiceSettings) -> str:
    if not settings.redis_url:
        raise QuerywrightError(
            "QUERYWRIGHT_REDIS_URL is not set. A receiver and a worker that run apart need the same Redis; "
            "plain `querywright serve` runs both, with its own."
        )
    return settings.redis_url.get_secret_value()


async def _run(redis_url: str, parts: list[Part]) -> None:
    start_logging()
    # A full collection over all that was imported would hold up every delivery in flight.
    gc.freeze()
    async with open_redis(redis_url) as redis:
        queue = Queue(redis)
        tasks = [asyncio.ensure_future(work) for work in (_until_signal(), *(part(queue) for part in parts))]
        ended, running = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        log.info("stopping")
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
        for task in ended:
            task.result()


async def _until_signal() -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    await stop.wait()


async def _receive(settings: ReceiverSettings, queue: Queue, listener: socket.socket) -> None:
    config = uvicorn.Config(
        create_receiver(settings, queue), log_config=None, access_log=False, timeout_graceful_shutdown=_DRAIN_SECONDS
    )
    server = _ReceiverServer(config)
    host, port = listener.getsockname()[:2]
    log.info("listening", url=f"http://{f'[{host}]' if ':' in host else host}:{port}/webhook")
    serving = asyncio.ensure_future(server.serve([listener]))
    with suppress(asyncio.CancelledError):
        await asyncio.shield(serving)
    server.should_exit = True
    await serving


class _ReceiverServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leaves signals to `_run`, which also has a worker to stop."""
        yield


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise QuerywrightError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from None
    # asyncio leaves this out on a socket that it did not make, and a kept-alive connection then waits 40 ms an answer.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
