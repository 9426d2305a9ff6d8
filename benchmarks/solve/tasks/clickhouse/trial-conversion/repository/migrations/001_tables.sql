CREATE TABLE trials (
    trial UInt64,
    account UInt64,
    channel LowCardinality(String),
    started_at DateTime('UTC')
)
ENGINE = MergeTree
ORDER BY (started_at, trial);

CREATE TABLE payments (
    account UInt64,
    paid_at DateTime('UTC'),
    cents UInt32 -- 0 is a card check, not a real payment
)
ENGINE = MergeTree
ORDER BY (account, paid_at);
