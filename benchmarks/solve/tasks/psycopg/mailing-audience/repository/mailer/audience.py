def audience(db, list_id, day, without_countries=()):
    """The addresses that a mailing on that day goes to, longest-standing contact first."""
    rows = db.execute(
        """
        SELECT c.email
        FROM members m
        JOIN contacts c ON c.id = m.contact_id
        WHERE m.list_id = %(list)s
          AND c.country <> ALL(%(countries)s::text[])
          AND lower(c.email) NOT IN (
              SELECT lower(b.email)
              FROM blocks b
              WHERE coalesce(b.list_id, %(list)s) = %(list)s AND coalesce(b.until, %(day)s) >= %(day)s
          )
        ORDER BY c.id
        """,
        {"list": list_id, "day": day, "countries": list(without_countries)},
    )
    return [email for (email,) in rows]
