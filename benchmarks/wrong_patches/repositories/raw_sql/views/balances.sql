CREATE OR REPLACE VIEW balances AS
SELECT m.id AS member_id, m.name, COALESCE(SUM(f.amount), 0) AS owed
FROM members m
LEFT JOIN fines f ON f.member_id = m.id
GROUP BY m.id;
