from datetime import UTC, datetime

from parcels.tracking import journey, record_scan


def test_a_journey_spans_the_new_year(db):
    record_scan(db, "PX1001", "Leeds", datetime(2026, 1, 2, tzinfo=UTC))
    record_scan(db, "PX1001", "Dover", datetime(2025, 12, 30, tzinfo=UTC))
    record_scan(db, "PX1002", "Dover", datetime(2025, 12, 30, tzinfo=UTC))
    assert [depot for depot, _ in journey(db, "px 1001")] == ["Dover", "Leeds"]
