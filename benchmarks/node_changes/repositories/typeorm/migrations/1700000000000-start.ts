import { MigrationInterface, QueryRunner } from "typeorm";

export class Start1700000000000 implements MigrationInterface {
  async up(queryRunner: QueryRunner) {
    await queryRunner.query(`CREATE TABLE doctors (id serial PRIMARY KEY, name text NOT NULL, free_slots integer NOT NULL)`);
    await queryRunner.query(
      `CREATE TABLE visits (id serial PRIMARY KEY, patient text NOT NULL, doctor_id integer CONSTRAINT visits_doctor REFERENCES doctors)`,
    );
  }

  async down(queryRunner: QueryRunner) {
    await queryRunner.query(`DROP TABLE visits, doctors`);
  }
}
