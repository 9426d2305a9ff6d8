-- A nightly job deletes the days that are more than 90 days old.
CREATE TABLE page_views (
    site UInt32,
    seen_at DateTime('UTC'),
    visitor UInt64,
    path String,
    is_bot Bool
)
ENGINE = MergeTree
PARTITION BY toYYYYMM(seen_at)
ORDER BY (site, seen_at);
