import depotLoad, { deliver, sql } from "../src/parcels";

beforeEach(() => sql.unsafe("TRUNCATE parcels, scans RESTART IDENTITY; INSERT INTO parcels (depot, grams) VALUES (1, 400)"));
afterAll(() => sql.end());

test("sums a depot's load", async () => {
  expect(await depotLoad({ depot: 1, delivered: false })).toEqual({ parcels: 1, grams: 400 });
});

test("delivers", async () => {
  expect(await deliver(1)).toBe(true);
});
