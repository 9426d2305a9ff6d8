from datetime import UTC, datetime

import psycopg
from checking import deploy_without_blocking, released_postgres
from parcels.tracking import journey, record_scan

FILL = """
    INSERT INTO scans (barcode, depot, scanned_at)
    SELECT 'QQ' || n, 'Hull', make_timestamptz(%s, 6, 1, 0, 0, 0) FROM generate_series(1, 5000) n
"""
ROWS_READ = (
    "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relnamespace = 'public'::regnamespace"
)


def test_a_lookup_reads_few_rows_after_a_gentle_deploy():
    url = released_postgres()
    with psycopg.connect(url) as db:
        for year in (2025, 2026, 2027):
            db.execute(FILL, [year])
        db.execute("""
            INSERT INTO scans (barcode, depot, scanned_at)
            VALUES ('px-10 01', 'Leeds', '2026-01-02'), ('PX1001', 'Dover', '2025-12-30'),
                ('PX10011', 'Ely', '2026-01-02')
        """)
    deploy_without_blocking(url, ["scans", "scans_2025", "scans_2026", "scans_2027"])
    with psycopg.connect(url) as db:
        db.execute("CREATE TABLE scans_2028 PARTITION OF scans FOR VALUES FROM ('2028-01-01Z') TO ('2029-01-01Z')")
        db.execute(FILL, [2028])
        record_scan(db, "Px 1001", "York", datetime(2028, 2, 1, tzinfo=UTC))
        db.execute("ANALYZE scans")
        (before,) = db.execute(ROWS_READ).fetchone()
        assert [depot for depot, _ in journey(db, "pX-1001")] == ["Dover", "Leeds", "York"]
        assert db.execute(ROWS_READ).fetchone()[0] - before < 500
