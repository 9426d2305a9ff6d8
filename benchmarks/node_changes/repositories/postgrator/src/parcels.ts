import postgres from "postgres";

export const sql = postgres(process.env.DATABASE_URL!, { onnotice() {} });

export default async function depotLoad({ depot, delivered }: { depot: number; delivered: boolean }) {
  const [load] = await sql`
    SELECT count(*)::int AS parcels, coalesce(sum(grams), 0)::int AS grams
    FROM parcels WHERE depot = ${depot} AND delivered = ${delivered}`;
  return load;
}

export function deliver(id: number) {
  return sql.begin(async (tx) => {
    const changed = await tx`UPDATE parcels SET delivered = true WHERE id = ${id} AND NOT delivered`;
    if (changed.count) await tx`INSERT INTO scans (parcel, what) VALUES (${id}, 'delivered')`;
    return changed.count > 0;
  });
}
