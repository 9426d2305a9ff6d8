import pytest

SHOP = r"""
CREATE EXTENSION btree_gist;
CREATE TYPE status AS ENUM ('new', 'paid', 'void');
CREATE DOMAIN email AS text CHECK (VALUE ~* '^[a-z0-9._]+@[a-z]+\.[a-z]{2,}$');
CREATE TABLE customers (
    id serial PRIMARY KEY, email email NOT NULL, name text, active boolean NOT NULL DEFAULT true,
    prefs jsonb, tags text[]
);
CREATE UNIQUE INDEX ON customers (lower(email)) WHERE active;
CREATE TABLE orders (
    id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    customer_id int REFERENCES customers,
    status status NOT NULL DEFAULT 'new',
    total numeric(8, 2) NOT NULL CHECK (total >= 0),
    tax numeric GENERATED ALWAYS AS (total * 0.2) STORED,
    weight float8,
    token uuid DEFAULT gen_random_uuid(),
    placed_at timestamptz NOT NULL
);
CREATE TABLE audit (id bigserial PRIMARY KEY, order_id int, at timestamptz DEFAULT clock_timestamp());
CREATE FUNCTION note_change() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN INSERT INTO audit (order_id) VALUES (NEW.id); RETURN NEW; END $$;
CREATE TRIGGER noted AFTER UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION note_change();
CREATE VIEW paid_orders AS SELECT * FROM orders WHERE status = 'paid' AND total <> 777.77;
CREATE MATERIALIZED VIEW order_count AS SELECT count(*) AS n FROM orders;
CREATE FUNCTION spent(who int) RETURNS numeric LANGUAGE sql AS 'SELECT sum(total) FROM orders WHERE customer_id = who';

CREATE TABLE teams (id int PRIMARY KEY, lead_id int NOT NULL, code char(6) NOT NULL CHECK (code ~ '^[A-Z]{2}-\d{3}$'));
CREATE TABLE members (id int PRIMARY KEY, team_id int NOT NULL REFERENCES teams, mentor_id int REFERENCES members,
                      CHECK (mentor_id <> id));
ALTER TABLE teams ADD FOREIGN KEY (lead_id) REFERENCES members;

CREATE TABLE bookings (id int PRIMARY KEY, room int NOT NULL, during tstzrange NOT NULL,
                       EXCLUDE USING gist (room WITH =, during WITH &&));
CREATE TABLE events (id int, at date NOT NULL, PRIMARY KEY (id, at)) PARTITION BY RANGE (at);
CREATE TABLE events_2031 PARTITION OF events FOR VALUES FROM ('2031-01-01') TO ('2032-01-01');
CREATE TABLE events_2032 PARTITION OF events FOR VALUES FROM ('2032-01-01') TO ('2033-01-01');
CREATE TABLE event_notes (event_id int NOT NULL, at date NOT NULL, FOREIGN KEY (event_id, at) REFERENCES events);

CREATE SCHEMA "Odd one";
CREATE TABLE "Odd one".currencies (code char(3) PRIMARY KEY CHECK (code IN ('EUR', 'USD')));
INSERT INTO "Odd one".currencies VALUES ('EUR'), ('USD');
CREATE TABLE "Odd one".folders (tenant int, id int, parent int NOT NULL, PRIMARY KEY (tenant, id),
                                FOREIGN KEY (tenant, parent) REFERENCES "Odd one".folders);
CREATE TYPE pair AS (x int, y text);
CREATE TABLE "Odd one"."Invoice" (
    "order" int NOT NULL, tenant int NOT NULL, folder int NOT NULL,
    currency char(3) NOT NULL REFERENCES "Odd one".currencies,
    net int NOT NULL CHECK (net >= 5000), vat int NOT NULL CHECK (vat > 0), gross int NOT NULL,
    CHECK (gross = net + vat),
    team_id int REFERENCES teams, customer_id int REFERENCES customers, CHECK (num_nonnulls(team_id, customer_id) = 1),
    iban text NOT NULL CHECK (length(iban) = 22 AND iban LIKE 'DE%'), due date NOT NULL, paid date, CHECK (paid > due),
    lines jsonb NOT NULL CHECK (jsonb_typeof(lines) = 'array'), marks int[] NOT NULL CHECK (cardinality(marks) = 4),
    source inet NOT NULL, scan bytea NOT NULL, grace interval NOT NULL, flags bit(3) NOT NULL, place pair NOT NULL,
    rate numeric(3, 3) NOT NULL, words tsvector NOT NULL, states status[] NOT NULL, opens time NOT NULL,
    FOREIGN KEY (tenant, folder) REFERENCES "Odd one".folders
);
"""


@pytest.fixture(scope="session")
def shop(postgres):
    """The name of a database with one of everything that the generator has to honour. Tests leave it empty."""
    with postgres.scratch_database() as database:
        with postgres.connect(database) as connection:
            connection.execute(SHOP)
        yield database
