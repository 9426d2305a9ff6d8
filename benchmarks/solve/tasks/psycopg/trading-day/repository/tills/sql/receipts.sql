SELECT id, cents
FROM sales
WHERE bar_id = %(bar)s
  AND rung_at >= %(day)s::date + interval '4 hours'
  AND rung_at < %(day)s::date + interval '28 hours'
ORDER BY rung_at, id
