import "reflect-metadata";
import { DataSource } from "typeorm";
import { Doctor, Visit } from "./entities";

export const db = new DataSource({
  type: "postgres",
  url: process.env.DATABASE_URL,
  entities: [Doctor, Visit],
  migrations: ["migrations/*.ts"],
});
