CREATE TABLE scans (
    id bigserial,
    barcode text NOT NULL, -- as scanned, or as typed from a torn label
    depot text NOT NULL,
    scanned_at timestamptz NOT NULL,
    PRIMARY KEY (id, scanned_at)
) PARTITION BY RANGE (scanned_at);

CREATE TABLE scans_2025 PARTITION OF scans FOR VALUES FROM ('2025-01-01 00:00Z') TO ('2026-01-01 00:00Z');
CREATE INDEX scans_barcode ON scans (barcode);
