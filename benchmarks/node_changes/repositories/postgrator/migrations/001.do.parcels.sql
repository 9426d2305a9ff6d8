CREATE TABLE parcels (id serial PRIMARY KEY, depot integer NOT NULL, grams integer, delivered boolean NOT NULL DEFAULT false);
CREATE TABLE scans (id serial PRIMARY KEY, parcel integer NOT NULL REFERENCES parcels, what text NOT NULL);
