CREATE TABLE contacts (
    id serial PRIMARY KEY,
    email text NOT NULL UNIQUE,
    country char(2)
);

CREATE TABLE lists (
    id serial PRIMARY KEY,
    name text NOT NULL
);

CREATE TABLE members (
    list_id int NOT NULL REFERENCES lists,
    contact_id int NOT NULL REFERENCES contacts,
    PRIMARY KEY (list_id, contact_id)
);

CREATE TABLE blocks (
    id serial PRIMARY KEY,
    email text NOT NULL, -- as the mail provider reported it
    list_id int REFERENCES lists, -- NULL: every list
    until date -- the last blocked day. NULL: for good
);
