from pathlib import Path


def busiest(client):
    return client.query((Path(__file__).parent / "busiest.sql").read_text()).result_rows


def mean_load(client, site):
    query = "SELECT avg(load_ms) AS mean_ms FROM views WHERE site_id = {site:UInt32}"
    return client.query(query, {"site": site}).first_row[0]


def daily(client, site):
    query = """
        SELECT toDateTime(toDate(at), 'UTC') AS day, count() AS views
        FROM views WHERE site_id = {site:UInt32} GROUP BY day ORDER BY day
    """
    return client.query(query, {"site": site}).result_rows


def directory(client):
    rows = client.query("SELECT id, domain FROM sites FINAL ORDER BY id").result_rows
    return [{"id": site, "domain": domain} for site, domain in rows]
