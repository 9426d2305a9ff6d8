SELECT d.day::date, coalesce(sum(s.cents), 0) AS cents
FROM generate_series(%(first)s::timestamp, %(last)s::timestamp, interval '1 day') AS d (day)
LEFT JOIN sales s ON s.bar_id = %(bar)s AND (s.rung_at - interval '4 hours')::date = d.day::date
GROUP BY d.day
ORDER BY d.day
