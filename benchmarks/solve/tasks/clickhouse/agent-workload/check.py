import pytest
from board.stream import Change, ingest
from board.workload import workload


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([("billing", 2, "closed", "mia")], []),
        ([("billing", 1, "open", "mia")], [("mia", 1)]),
        ([("billing", 3, "open", "raj"), ("billing", 2, "closed", "mia")], [("raj", 1)]),
        ([("billing", 2, "open", None)], [(None, 1)]),
        ([("legal", 2, "open", "mia")], []),
        ([("legal", 2, "closed", "mia"), ("billing", 3, "waiting", "raj")], [("raj", 1)]),
    ],
    ids=["closed", "sent twice", "out of order", "put back", "moved away", "moved back"],
)
def test_a_ticket_counts_as_it_stands(client, changes, expected):
    others = [Change(1, "billing", number, 1, "open", "zoe") for number in (8, 9)]
    ingest(client, [Change(1, "billing", 7, 1, "open", "mia"), Change(2, "billing", 7, 9, "open", "kim"), *others])
    for queue, *rest in changes:
        ingest(client, [Change(1, queue, 7, *rest)])
    assert workload(client, 1, "billing") == [("zoe", 2), *expected]
