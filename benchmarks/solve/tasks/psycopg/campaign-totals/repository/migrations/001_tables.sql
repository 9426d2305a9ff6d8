CREATE TABLE campaigns (
    id serial PRIMARY KEY,
    name text NOT NULL UNIQUE
);

CREATE TABLE campaign_tags (
    campaign_id int NOT NULL REFERENCES campaigns,
    tag text NOT NULL,
    PRIMARY KEY (campaign_id, tag)
);

CREATE TABLE gifts (
    id serial PRIMARY KEY,
    campaign_id int NOT NULL REFERENCES campaigns,
    donor_email text, -- NULL for cash in a collection tin
    cents int NOT NULL CHECK (cents > 0),
    state text NOT NULL DEFAULT 'settled' CHECK (state IN ('pledged', 'settled', 'failed'))
);

CREATE TABLE refunds (
    id serial PRIMARY KEY,
    gift_id int NOT NULL REFERENCES gifts,
    cents int NOT NULL CHECK (cents > 0)
);
