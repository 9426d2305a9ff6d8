CREATE TABLE daily_traffic (
    site UInt32,
    day Date,
    views UInt64,
    visitors UInt64
)
ENGINE = SummingMergeTree
ORDER BY (site, day);

CREATE MATERIALIZED VIEW daily_traffic_feed TO daily_traffic AS
SELECT site, toDate(seen_at) AS day, count() AS views, uniqExact(visitor) AS visitors
FROM page_views
WHERE NOT is_bot
GROUP BY site, day;
