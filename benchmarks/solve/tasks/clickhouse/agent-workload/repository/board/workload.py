def workload(client, workspace, queue):
    """(agent, tickets not yet closed) in a queue, the busiest first. Tickets that nobody has are under None."""
    return client.query(
        """
        SELECT agent, count() AS load
        FROM tickets
        WHERE workspace = {workspace:UInt32} AND queue = {queue:String} AND state != 'closed'
        GROUP BY agent
        ORDER BY load DESC, agent
        """,
        {"workspace": workspace, "queue": queue},
    ).result_rows
