"""Asks GitHub to send again what the receiver missed. GitHub never does so by itself.

What the receiver itself refused is not asked for again, since it would be refused again.
"""

import asyncio
from datetime import UTC, datetime, timedelta
from typing import Literal
from urllib.parse import urlencode

import httpx
import structlog
from pydantic import BaseModel, ValidationError
from redis.asyncio import Redis
from redis.exceptions import RedisError

from app.github.api import GitHubError, parsed
from app.github.credentials import GitHubApp
from app.round.events import ACTIONS
from app.service.store import key
from harness.core.records import Record

SWEEP_SECONDS = 60
PAGE_SIZE = 100
MOST_PAGES = 20
# Half of what GitHub's secondary rate limit allows in a minute.
MOST_REDELIVERIES = 90
# GitHub redelivers nothing older.
_WINDOW = timedelta(days=3)
# A delivery can enter the list after a later one.
_OVERLAP = timedelta(minutes=5)
_FIRST_PAUSE = timedelta(minutes=1)
_LONGEST_PAUSE = timedelta(hours=1)
# The receiver's own refusals, which a second try would only repeat.
_REFUSED = (400, 401, 413)
LOOK_SECONDS = 1
_STATE, _TURN = key("sweep"), key("sweep", "turn")

log = structlog.get_logger()


class _Attempt(Record):
    id: int
    guid: str
    delivered_at: datetime
    redelivery: bool
    status_code: int
    event: str
    action: str | None = None

    @property
    def settled(self) -> bool:
        return httpx.codes.is_success(self.status_code) or self.status_code in _REFUSED


class _Missed(BaseModel):
    attempt_id: int
    at: datetime
    due_at: datetime
    pause: timedelta = _FIRST_PAUSE


class _Progress(BaseModel):
    version: Literal[1] = 1
    read_until: datetime | None = None
    """The list has been read up to this time."""
    newest: datetime | None = None
    cursor: str | None = None
    """Where to go on in the list, if a sweep that began at `newest` was cut short."""
    missed: dict[str, _Missed] = {}


async def keep_sweeping(redis: Redis, app: GitHubApp) -> None:
    """Every worker runs this, and one of them sweeps each minute."""
    while True:
        try:
            if await redis.set(_TURN, 1, nx=True, ex=SWEEP_SECONDS):
                async with asyncio.timeout(SWEEP_SECONDS):
                    await sweep(redis, app, datetime.now(UTC))
        except (GitHubError, TimeoutError, ValidationError) as error:
            log.warning("sweep_failed", cause=str(error) or "GitHub was too slow.")
        except RedisError:
            pass  # The consumer reports it.
        await asyncio.sleep(LOOK_SECONDS)


async def sweep(redis: Redis, app: GitHubApp, now: datetime) -> None:
    progress = _Progress.model_validate_json(await redis.get(_STATE) or "{}")
    try:
        await _read_list(app, progress, now)
        await _redeliver(app, progress, now)
    finally:
        await redis.set(_STATE, progress.model_dump_json())


async def _read_list(app: GitHubApp, progress: _Progress, now: datetime) -> None:
    """Notes the failed deliveries since the last sweep.

    GitHub lists the newest first, so a successful redelivery is seen before the failure that it makes up for.
    """
    horizon = max(progress.read_until - _OVERLAP, now - _WINDOW) if progress.read_until else now - _WINDOW
    settled: set[str] = set()
    for _ in range(MOST_PAGES):
        try:
            attempts, progress.cursor = await _page(app, progress.cursor)
        except GitHubError as error:
            if not error.transient:  # GitHub may no longer know the cursor.
                progress.newest = progress.cursor = None
            raise
        for attempt in attempts:
            progress.newest = progress.newest or attempt.delivered_at
            if attempt.settled:
                settled.add(attempt.guid)
                progress.missed.pop(attempt.guid, None)
            elif attempt.guid not in settled and attempt.delivered_at >= horizon and _is_wanted(attempt):
                missed = _Missed(attempt_id=attempt.id, at=attempt.delivered_at, due_at=now)
                progress.missed.setdefault(attempt.guid, missed)
        if not progress.cursor or any(attempt.delivered_at < horizon for attempt in attempts):
            progress.read_until, progress.newest, progress.cursor = progress.newest, None, None
            return


def _is_wanted(attempt: _Attempt) -> bool:
    # A failed redelivery must not start the three days anew.
    return not attempt.redelivery and attempt.action in ACTIONS.get(attempt.event, ())


async def _page(app: GitHubApp, cursor: str | None) -> tuple[list[_Attempt], str | None]:
    query = urlencode({"per_page": PAGE_SIZE, **({"cursor": cursor} if cursor else {})})
    response = await app.call("GET", f"/app/hook/deliveries?{query}")
    following = httpx.URL(response.links.get("next", {}).get("url", ""))
    return parsed(response, list[_Attempt]), following.params.get("cursor")


async def _redeliver(app: GitHubApp, progress: _Progress, now: datetime) -> None:
    for guid in [guid for guid, missed in progress.missed.items() if missed.at < now - _WINDOW]:
        log.error("delivery_lost", delivery=guid)
        del progress.missed[guid]
    due = [(guid, missed) for guid, missed in progress.missed.items() if missed.due_at <= now]
    for guid, missed in sorted(due, key=lambda item: (item[1].due_at, item[1].at))[:MOST_REDELIVERIES]:
        # Put off first, so that one which GitHub refuses cannot hold up the others.
        missed.due_at, missed.pause = now + missed.pause, min(2 * missed.pause, _LONGEST_PAUSE)
        await app.call("POST", f"/app/hook/deliveries/{missed.attempt_id}/attempts")
        log.info("redelivery_asked", delivery=guid)
