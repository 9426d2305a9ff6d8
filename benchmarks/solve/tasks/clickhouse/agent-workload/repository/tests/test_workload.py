from board.stream import Change, ingest
from board.workload import workload


def test_counts_what_is_not_closed(client):
    tickets = [("open", "mia"), ("waiting", "mia"), ("closed", "raj"), ("open", None)]
    ingest(client, [Change(1, "billing", number, 1, *ticket) for number, ticket in enumerate(tickets)])
    assert workload(client, 1, "billing") == [("mia", 2), (None, 1)]
