CREATE TABLE bars (
    id serial PRIMARY KEY,
    name text NOT NULL,
    time_zone text NOT NULL CHECK (time_zone IN ('Europe/London', 'America/Chicago', 'Pacific/Auckland'))
);

CREATE TABLE sales (
    id serial PRIMARY KEY,
    bar_id int NOT NULL REFERENCES bars,
    rung_at timestamp NOT NULL, -- UTC
    cents int NOT NULL
);

CREATE INDEX ON sales (bar_id, rung_at);
