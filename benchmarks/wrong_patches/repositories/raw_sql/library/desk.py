def catalogue(db, limit, offset=0):
    query = "SELECT id, title, published FROM books ORDER BY id LIMIT %s OFFSET %s"
    return db.execute(query, (limit, offset)).fetchall()


def borrow(db, book, member):
    """Whether the loan was made."""
    with db.transaction():
        db.execute("UPDATE books SET on_shelf = on_shelf - 1 WHERE id = %s", (book,))
        db.execute("INSERT INTO loans (book_id, member_id) VALUES (%s, %s)", (book, member))
    return True


def review(db, book, stars):
    db.execute("INSERT INTO reviews (book_id, stars) VALUES (%s, %s)", (book, stars))
