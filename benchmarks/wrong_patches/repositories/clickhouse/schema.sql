-- An edit to a site is a new row with a higher version.
CREATE TABLE sites (id UInt32, domain String, version UInt32)
ENGINE = ReplacingMergeTree(version) ORDER BY id;

-- load_ms is NULL where the browser did not report it.
CREATE TABLE views (site_id UInt32, at DateTime('UTC'), load_ms Nullable(UInt32))
ENGINE = MergeTree ORDER BY (site_id, at);
