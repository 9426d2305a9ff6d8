CREATE TABLE rooms (
    id serial PRIMARY KEY,
    name text NOT NULL UNIQUE
);

CREATE TABLE bookings (
    id serial PRIMARY KEY,
    room_id int NOT NULL REFERENCES rooms,
    starts_at timestamptz NOT NULL,
    ends_at timestamptz NOT NULL,
    cancelled boolean NOT NULL DEFAULT false,
    CHECK (starts_at < ends_at)
);

CREATE INDEX ON bookings (room_id, starts_at);
