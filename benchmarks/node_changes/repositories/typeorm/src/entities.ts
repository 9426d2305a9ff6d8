import { Column, Entity, JoinColumn, ManyToOne, PrimaryGeneratedColumn } from "typeorm";

@Entity("doctors")
export class Doctor {
  @PrimaryGeneratedColumn()
  id: number;

  @Column("text")
  name: string;

  @Column("integer", { name: "free_slots" })
  freeSlots: number;
}

@Entity("visits")
export class Visit {
  @PrimaryGeneratedColumn()
  id: number;

  @Column("text")
  patient: string;

  @ManyToOne(() => Doctor, { nullable: true })
  @JoinColumn({ name: "doctor_id", foreignKeyConstraintName: "visits_doctor" })
  doctor: Doctor | null;
}
