"""The receiver's latency at 200 deliveries a second, against a bare Starlette route that does one Redis write.

python -m benchmarks.service.receiver [SECONDS]

The load is open: each delivery leaves on time, on a connection of its own, whatever became of the earlier ones.
The two servers take turns of one second, so both meet the same noise. Redis writes nothing to disk, since waiting
for a disk would hide the difference. Every delivery is one that the receiver has to queue.
"""

import asyncio
import gc
import itertools
import json
import os
import socket
import statistics
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import psutil
import redis

from app.demo.github import GitHubStandIn
from app.demo.github.deliveries import WebhookDelivery
from app.round.request import LABEL
from app.service.private_redis import private_redis
from app.service.queue import QUEUE_NAME
from harness.workspace.sandbox import free_port
from harness.workspace.scratch import scratch_folder

RATE = 200
TARGET = 3
QUIET_SECONDS = 0.025
ISSUE_BYTES, REVIEW_BYTES = 12_000, 28_000
RECEIVER = ["-m", "app", "serve", "--no-worker"]
BARE = ["-m", "uvicorn", "benchmarks.service.bare:application", "--no-access-log"]


@dataclass
class Server:
    name: str
    port: int
    process: psutil.Process
    latencies: list[float] = field(default_factory=list)
    cpu_seconds: float = 0.0

    def percentile(self, rank: int) -> float:
        return statistics.quantiles(self.latencies, n=100)[rank - 1]


def padded(delivery: WebhookDelivery, size: int) -> WebhookDelivery:
    """GitHub's payloads owe their size to hundreds of short URL fields, which the stand-in leaves out."""
    payload: dict[str, Any] = json.loads(delivery.body)
    for index in itertools.count():
        if len(json.dumps(payload)) >= size:
            break
        payload["repository"][f"field_{index}_url"] = f"https://api.github.com/repos/acme/shop/field_{index}{{/id}}"
    return replace(delivery, payload=payload)


def requests(github: GitHubStandIn) -> Iterator[bytes]:
    """Labels and reviews in turn, each on a number of its own."""
    repository = github.create_repository("acme/shop", {"a.txt": b"a\n"})
    label = github.label(repository, repository.open_issue("A title", "Some words. " * 150), LABEL)
    repository.git("branch", "querywright/issue-1", "main")
    pull = repository.open_pull("A title", "Some words. " * 600, "querywright/issue-1")
    (review,) = github.review(repository, pull, "Please look again.")
    kinds = [(padded(label, ISSUE_BYTES), "issue"), (padded(review, REVIEW_BYTES), "pull_request")]
    for number, (kind, subject) in enumerate(itertools.cycle(kinds), start=1):
        payload = {**kind.payload, subject: {**kind.payload[subject], "number": number}}
        delivery = replace(kind, payload=payload, guid=str(uuid.uuid4()))
        body = delivery.body
        headers = {**delivery.headers(body), "Host": "localhost", "Content-Length": len(body), "Connection": "close"}
        lines = ["POST /webhook HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
        yield "\r\n".join(lines).encode() + body


@contextmanager
def serving(name: str, arguments: list[str], settings: dict[str, str], log: Path) -> Iterator[Server]:
    port = free_port()
    with log.open("a") as errors:
        command = [sys.executable, *arguments, "--port", str(port)]
        # Linux shares out processors by session, and a server should not have to share with the load.
        process = subprocess.Popen(command, env=os.environ | settings, stderr=errors, start_new_session=True)
    try:
        while not is_listening(port):
            if process.poll() is not None:
                sys.exit(log.read_text())
            time.sleep(0.05)
        yield Server(name, port, psutil.Process(process.pid))
    finally:
        process.terminate()
        process.wait()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


async def deliver(port: int, request: bytes) -> float:
    started = time.perf_counter()
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(request)
    answer = await reader.read()
    seconds = time.perf_counter() - started
    writer.close()
    if not answer.startswith(b"HTTP/1.1 202"):
        sys.exit(f"A delivery was answered {answer!r}")
    return seconds


async def one_second(port: int, batch: list[bytes]) -> list[float]:
    started, sent = time.perf_counter(), []
    for index, request in enumerate(batch):
        await asyncio.sleep(started + index / RATE - time.perf_counter())
        sent.append(asyncio.create_task(deliver(port, request)))
    return await asyncio.gather(*sent)


def measure(servers: list[Server], source: Iterator[bytes], seconds: int) -> None:
    """The first turn warms the servers up, and is not counted."""
    gc.freeze()
    for turn in range(seconds + 1):
        batch = list(itertools.islice(source, RATE))
        for server in servers:
            cpu_before = sum(server.process.cpu_times()[:2])
            latencies = asyncio.run(one_second(server.port, batch))
            if turn:
                server.latencies += latencies
                server.cpu_seconds += sum(server.process.cpu_times()[:2]) - cpu_before


def main(seconds: int = 30) -> None:
    with ExitStack() as stack:
        folder = stack.enter_context(scratch_folder())
        github = stack.enter_context(GitHubStandIn(folder / "github"))
        url = stack.enter_context(private_redis(folder / "redis"))
        store = stack.enter_context(redis.Redis.from_url(url))
        store.config_set("appendonly", "no")
        settings = {**github.environment, "QUERYWRIGHT_REDIS_URL": url, "QUERYWRIGHT_OWNERS": "acme"}
        bare = stack.enter_context(serving("bare route", BARE, settings, folder / "log"))
        receiver = stack.enter_context(serving("receiver", RECEIVER, settings, folder / "log"))
        measure([bare, receiver], requests(github), seconds)
        if (queued := store.zcard(QUEUE_NAME)) != RATE * (seconds + 1):
            sys.exit(f"Only {queued} deliveries were queued")
    for server in (bare, receiver):
        median, tail = (1000 * server.percentile(rank) for rank in (50, 99))
        cpu = 1000 * server.cpu_seconds / len(server.latencies)
        print(f"{server.name:<11} p50 {median:.2f} ms, p99 {tail:.2f} ms, CPU {cpu:.2f} ms a delivery")
    ratio = receiver.percentile(99) / bare.percentile(99)
    print(f"p99 ratio {ratio:.2f} (at most {TARGET}), {RATE * seconds} deliveries each, load {os.getloadavg()[0]:.1f}")
    if bare.percentile(99) > QUIET_SECONDS:
        sys.exit("The machine is so busy that both servers mostly wait for a processor. The ratio shows nothing.")
    sys.exit(ratio > TARGET)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
