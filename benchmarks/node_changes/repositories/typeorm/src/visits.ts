import { db } from "./data-source";
import { Doctor, Visit } from "./entities";

export function visitsOf(patient: string) {
  return db
    .createQueryBuilder(Visit, "visit")
    .leftJoinAndSelect("visit.doctor", "doctor")
    .where("visit.patient = :patient", { patient })
    .orderBy("visit.id")
    .getMany();
}

export function book(doctorId: number, patient: string) {
  return db.transaction(async (manager) => {
    const doctor = await manager.findOne(Doctor, { where: { id: doctorId }, lock: { mode: "pessimistic_write" } });
    if (!doctor || doctor.freeSlots < 1) return null;
    await manager.update(Doctor, doctorId, { freeSlots: doctor.freeSlots - 1 });
    return (await manager.save(Visit, { patient, doctor })).id;
  });
}
