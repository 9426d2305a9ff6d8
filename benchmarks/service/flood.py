"""Labelled issues, each delivered twice and out of order, over four workers that are killed at random.

python -m benchmarks.service.flood [ISSUES [SEED]]
"""

import os
import random
import sys
import time
from collections import Counter
from collections.abc import Sequence

import redis

from app.demo.github.deliveries import WebhookDelivery
from app.demo.github.state import StandInIssue, StandInRepository
from app.demo.service import Service
from app.round.request import LABEL
from app.service.queue import QUEUE_NAME
from benchmarks.service.rig import BODY, TITLE, Rig, open_rig

WORKERS = 4
# The first repository has most of the issues.
SHARES = {"busy": 7, "second": 1, "third": 1, "fourth": 1}
# Counted in rounds rather than seconds, so that a slow machine meets no more kills than a fast one.
KILLS_PER_ROUND = 0.15
TICK_SECONDS = 0.25


def logged(workers: Sequence[Service], event: str) -> list[dict[str, object]]:
    return [line for worker in workers for line in worker.events if line["event"] == event]


def work_off(rig: Rig, webhook_url: str, deliveries: list[WebhookDelivery], chance: random.Random) -> list[Service]:
    """Every worker that ran. The deliveries trickle in, so that some repeats meet a job that is running or done."""
    alive = [rig.start("worker") for _ in range(WORKERS)]
    killed: list[Service] = []
    kill_times: list[float] = []
    rounds_seen = 0
    with redis.Redis.from_url(rig.settings["QUERYWRIGHT_REDIS_URL"]) as store:
        while deliveries or store.zcard(QUEUE_NAME):
            if deliveries:
                deliveries.pop().send(webhook_url).raise_for_status()
            for _ in logged(alive + killed, "ended")[rounds_seen:]:
                rounds_seen += 1
                if chance.random() < KILLS_PER_ROUND:
                    kill_times = sorted([*kill_times, time.monotonic() + chance.uniform(0, 10)])
            if kill_times and kill_times[0] < time.monotonic():
                kill_times.pop(0)
                killed.append(alive.pop(chance.randrange(WORKERS)))
                killed[-1].process.kill()
                alive.append(rig.start("worker"))
                print(f"{rounds_seen} rounds ended, {len(killed)} workers killed", file=sys.stderr)
            if dead := [worker for worker in alive if worker.process.poll() is not None]:
                sys.exit("A worker ended by itself:\n" + "\n".join(dead[0].log[-20:]))
            time.sleep(TICK_SECONDS)
    return alive + killed


def is_answered_once(repository: StandInRepository, issue: StandInIssue) -> bool:
    pulls = [pull for pull in repository.pulls if f"Fixes #{issue.number}." in (pull.body or "")]
    return (
        len(pulls) == len(issue.comments) == 1
        and f"/pull/{pulls[0].number}" in issue.comments[0].body
        and repository.git("show", f"{pulls[0].head}:greeting.txt") == "goodbye"
    )


def main(count: int = 200, seed: int = 1) -> None:
    chance, started = random.Random(seed), time.monotonic()
    with open_rig() as (rig, webhook_url):
        repositories = [rig.repository(name) for name in SHARES]
        homes = chance.choices(repositories, list(SHARES.values()), k=count)
        issues = [(home, home.open_issue(TITLE, BODY)) for home in homes]
        deliveries = [rig.github.label(home, issue, LABEL) for home, issue in issues] * 2
        chance.shuffle(deliveries)
        workers = work_off(rig, webhook_url, deliveries, chance)
        right = sum(is_answered_once(home, issue) for home, issue in issues)
    pulls = sum(len(repository.pulls) for repository in repositories)
    resumed = sum(bool(line["cut_off"]) for line in logged(workers, "started"))
    print(f"{count} issues, {2 * count} deliveries, {len(workers) - WORKERS} kills, {resumed} rounds taken over")
    print(f"{pulls} pull requests; {right} issues have exactly one, and one comment that links to it")
    print(f"outcomes {dict(Counter(line['outcome'] for line in logged(workers, 'ended')))}")
    print(f"{len(logged(workers, 'lease_lost'))} leases lost by a live worker")
    print(f"{time.monotonic() - started:.0f} s, load {os.getloadavg()[0]:.1f}")
    sys.exit(not pulls == right == count)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
