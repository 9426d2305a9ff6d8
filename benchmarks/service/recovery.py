"""How long a second worker takes to finish a round whose worker was killed with SIGKILL, for each place of the kill.

python -m benchmarks.service.recovery
"""

import os
import sys
import time
from collections.abc import Callable

from app.demo.github import Exchange
from app.round.request import LABEL
from benchmarks.service.rig import BODY, TITLE, open_rig

TARGET_SECONDS = 60
# The answer of GitHub's on which the worker is killed. With none, it is killed while it waits for the model.
PLACES: dict[str, Callable[[Exchange], bool] | None] = {
    "before the model": lambda exchange: exchange.method == "POST" and exchange.path.endswith("/comments"),
    "during the model": None,
    "after the push": lambda exchange: any(ref.startswith("refs/heads/") for ref in exchange.pushed_refs),
    "after the pull request": lambda exchange: exchange.method == "POST" and exchange.path.endswith("/pulls"),
}


def recover(place: str) -> bool:
    is_place = PLACES[place]
    with open_rig() as (rig, webhook_url):
        repository = rig.repository("shop")
        first = rig.start("worker")
        if is_place:
            rig.github.after.append(lambda exchange: first.process.kill() if is_place(exchange) else None)
        else:
            rig.on_model_call = first.process.kill
        rig.github.label(repository, repository.open_issue(TITLE, BODY), LABEL).send(webhook_url)
        first.wait_for_event("started")
        second = rig.start("worker")
        first.process.wait()
        killed_at, calls_before = time.monotonic(), len(rig.model.requests)
        second.wait_for_event("started")
        taken_after = time.monotonic() - killed_at
        second.wait_for_event("ended")
        seconds = time.monotonic() - killed_at
    print(
        f"{place:<23} taken over after {taken_after:.1f} s, ended after {seconds:.1f} s, "
        f"{len(repository.pulls)} pull request, {len(rig.model.requests) - calls_before} further model calls"
    )
    return seconds <= TARGET_SECONDS and len(repository.pulls) == 1


def main() -> None:
    held = [recover(place) for place in PLACES]
    print(f"load {os.getloadavg()[0]:.1f}")
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
