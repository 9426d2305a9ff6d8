def summary(client, site, first, last):
    """(page views, visitors) from the first day to the last."""
    return client.query(
        """
        SELECT sum(views), sum(visitors)
        FROM daily_traffic
        WHERE site = {site:UInt32} AND day BETWEEN {first:Date} AND {last:Date}
        """,
        {"site": site, "first": first, "last": last},
    ).result_rows[0]
