def record_scan(db, barcode, depot, scanned_at):
    db.execute("INSERT INTO scans (barcode, depot, scanned_at) VALUES (%s, %s, %s)", [barcode, depot, scanned_at])


def journey(db, barcode):
    """(depot, time) for each scan of a parcel, earliest first. Case, spaces and dashes in barcodes mean nothing."""
    return db.execute(
        """
        SELECT depot, scanned_at
        FROM scans
        WHERE translate(barcode, ' -', '') ILIKE %s
        ORDER BY scanned_at, id
        """,
        ["".join(filter(str.isalnum, barcode))],
    ).fetchall()
