import Fastify from "fastify";
import { book, visitsOf } from "./visits";

export const app = Fastify();

app.get<{ Params: { patient: string } }>("/patients/:patient/visits", (request) => visitsOf(request.params.patient));

app.post<{ Body: { doctor: number; patient: string } }>("/visits", async (request, reply) => {
  const id = await book(request.body.doctor, request.body.patient);
  return reply.code(id ? 201 : 409).send({ id });
});
