DROP TABLE scans, parcels;
