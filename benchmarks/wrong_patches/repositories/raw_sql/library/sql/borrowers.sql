SELECT m.id, m.name
FROM members m
WHERE EXISTS (SELECT 1 FROM loans l WHERE l.member_id = m.id AND l.returned_on IS NULL)
ORDER BY m.id;
