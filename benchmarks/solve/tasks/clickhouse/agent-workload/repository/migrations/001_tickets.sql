-- The helpdesk's change stream: a whole row for each change to a ticket. Rows can arrive late, or more than once.
CREATE TABLE tickets (
    workspace UInt32,
    queue LowCardinality(String),
    ticket UInt64, -- numbered within its workspace
    revision UInt32,
    state Enum8('open' = 1, 'waiting' = 2, 'closed' = 3),
    agent Nullable(String)
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY (workspace, queue, ticket);
