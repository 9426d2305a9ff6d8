import assert from "node:assert/strict";
import { app } from "../src/app";
import { db } from "../src/data-source";

before(() => db.initialize());
after(() => db.destroy());
beforeEach(() =>
  db.query(`TRUNCATE doctors, visits RESTART IDENTITY;
    INSERT INTO doctors (name, free_slots) VALUES ('Okafor', 3);
    INSERT INTO visits (patient, doctor_id) VALUES ('ana', 1)`),
);

it("lists a patient's visits", async () => {
  const response = await app.inject({ url: "/patients/ana/visits" });
  assert.equal(response.json()[0].doctor.name, "Okafor");
});

it("books a visit", async () => {
  const response = await app.inject({ method: "POST", url: "/visits", payload: { doctor: 1, patient: "bo" } });
  assert.equal(response.statusCode, 201);
});
