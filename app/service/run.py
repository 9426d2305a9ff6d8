"""Starts the receiver, the worker or both, and stops them on a signal."""

import asyncio
import logging
import signal
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import uvicorn

from app.service.private_redis import private_redis
from app.service.queue import Queue, open_queue
from app.service.settings import ReceiverSettings, ServiceSettings
from app.service.webhook import create_receiver
from app.service.worker import RoundWorker
from harness.core.errors import QuerywrightError
from harness.core.secrets import Redactor
from harness.core.settings import Settings

Part = Callable[[Queue], Awaitable[None]]

_DRAIN_SECONDS = 10

log = logging.getLogger(__name__)


def run_server(host: str, port: int, *, with_worker: bool) -> None:
    settings = ReceiverSettings.load()
    parts: list[Part] = [RoundWorker.load().work] if with_worker else []
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        if with_worker and not settings.redis_url:
            url = stack.enter_context(private_redis(Settings.load().state_dir.expanduser() / "queue"))
        else:
            url = _shared_redis(settings)
        asyncio.run(_run(url, [*parts, lambda queue: _receive(settings, queue, listener)]))


def run_worker() -> None:
    worker = RoundWorker.load()
    asyncio.run(_run(_shared_redis(worker.settings), [worker.work]))


def _shared_redis(settings: ServiceSettings) -> str:
    if not settings.redis_url:
        raise QuerywrightError(
            "QUERYWRIGHT_REDIS_URL is not set. A receiver and a worker that run apart need the same Redis; "
            "plain `querywright serve` runs both, with its own."
        )
    return settings.redis_url.get_secret_value()


async def _run(redis_url: str, parts: list[Part]) -> None:
    _start_logging()
    async with open_queue(redis_url) as queue:
        tasks = [asyncio.ensure_future(work) for work in (_until_signal(), *(part(queue) for part in parts))]
        ended, running = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        log.info("Stopping")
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
    server = _Server(config)
    host, port = listener.getsockname()[:2]
    log.info("Listening on http://%s:%d/webhook", f"[{host}]" if ":" in host else host, port)
    if not settings.owners:
        log.warning("QUERYWRIGHT_OWNERS is not set, so whoever can install the App can spend the model's budget")
    serving = asyncio.ensure_future(server.serve([listener]))
    with suppress(asyncio.CancelledError):
        await asyncio.shield(serving)
    server.should_exit = True
    await serving


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Left to `_run`, which also has a worker to stop."""
        yield


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise QuerywrightError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from None


class _RedactingFormatter(logging.Formatter):
    def __init__(self, redact: Redactor) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z")
        self._redact = redact

    def format(self, record: logging.LogRecord) -> str:
        return self._redact(super().format(record))


def _start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_RedactingFormatter(Redactor.of(Settings.load())))
    # Libraries stay at warnings: arq would log each job's arguments, which hold the text.
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("app").setLevel(logging.INFO)
