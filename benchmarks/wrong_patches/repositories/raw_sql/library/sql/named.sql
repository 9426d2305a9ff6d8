-- name: idle_members
SELECT m.id, m.name
FROM members m
WHERE NOT EXISTS (SELECT 1 FROM loans l WHERE l.member_id = m.id)
ORDER BY m.id;

-- name: history
SELECT id, borrowed_on
FROM loans
WHERE book_id = %(book)s
ORDER BY id;
