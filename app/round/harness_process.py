"""The child process: an `Assignment` on standard input, and `Message`s on standard output."""

import sys
import threading
from collections.abc import Callable

from app.round.assignment import Assignment, Message
from app.startup import clean_up_on_signals, spare_the_collector
from harness.core.errors import QuerywrightError
from harness.core.records import Progress

_turn = threading.Lock()


def main() -> None:
    spare_the_collector()
    clean_up_on_signals()
    try:
        _send(carry_out(Assignment.model_validate_json(sys.stdin.buffer.read()), _pass_on))
    except KeyboardInterrupt:
        _send(Message(error="The harness was stopped before it had a result."))


def carry_out(assignment: Assignment, on_progress: Callable[[Progress], None]) -> Message:
    try:
        return _result_of(assignment, on_progress)
    except QuerywrightError as error:
        return Message(error=str(error))


def _result_of(assignment: Assignment, on_progress: Callable[[Progress], None]) -> Message:
    """Each kind imports only what it needs."""
    if order := assignment.change:
        from harness.rounds import work

        return Message(work=work(order, on_progress))
    if review := assignment.review:
        from harness.review import review_change

        report = review_change(
            review.folder, review.base, on_progress, policy=review.policy, description=review.words,
            opinion=review.max_cost is not None, max_cost=review.max_cost, run_id=review.run_id,
        )  # fmt: skip
        return Message(report=report)
    from harness.analysis import analyze

    analysis = assignment.analysis
    assert analysis
    report = analyze(
        analysis.folder, request=analysis.words, on_progress=on_progress,
        opinion=analysis.max_cost is not None, max_cost=analysis.max_cost, run_id=analysis.run_id,
    )  # fmt: skip
    return Message(report=report)


def _pass_on(progress: Progress) -> None:
    _send(Message(progress=progress))


def _send(message: Message) -> None:
    with _turn:
        sys.stdout.buffer.write(message.model_dump_json().encode() + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
