CREATE TABLE products (
    sku text PRIMARY KEY,
    on_shelf int NOT NULL CHECK (on_shelf >= 0),
    minimum int NOT NULL CHECK (minimum >= 0),
    discontinued boolean NOT NULL DEFAULT false
);

CREATE TABLE orders (
    id serial PRIMARY KEY,
    state text NOT NULL DEFAULT 'open' CHECK (state IN ('draft', 'open', 'closed'))
);

CREATE TABLE order_lines (
    id serial PRIMARY KEY,
    order_id int NOT NULL REFERENCES orders,
    sku text NOT NULL REFERENCES products,
    quantity int NOT NULL CHECK (quantity > 0)
);

CREATE TABLE deliveries (
    id serial PRIMARY KEY,
    line_id int NOT NULL REFERENCES order_lines,
    quantity int NOT NULL CHECK (quantity > 0)
);
