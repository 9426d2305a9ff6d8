SELECT COUNT(*) AS payments, SUM(amount) AS total
FROM payments
WHERE member_id = %(member)s;
