CREATE TABLE customers (
    id   integer PRIMARY KEY,
    name text NOT NULL UNIQUE
);

CREATE TABLE orders (
    id          integer PRIMARY KEY,
    customer_id integer NOT NULL REFERENCES customers,
    total       numeric(10, 2) NOT NULL CHECK (total >= 0)
);

CREATE TABLE order_items (
    id       integer PRIMARY KEY,
    order_id integer NOT NULL REFERENCES orders,
    quantity integer NOT NULL CHECK (quantity > 0)
);
