"""Page-view statistics on clickhouse-connect."""

from benchmarks.wrong_patches.records import Edit, Stack, Twins
from harness.core.records import Case

STACK = Stack(
    "clickhouse",
    "import os\n\nimport clickhouse_connect\nfrom traffic import stats\n\n"
    "client = clickhouse_connect.get_client(dsn=os.environ['CLICKHOUSE_URL'])\n",
)

BUSIEST, STATS = "traffic/busiest.sql", "traffic/stats.py"
ROWS = (
    "INSERT INTO sites VALUES (1, 'a.example', 1), (2, 'b.example', 1), (3, 'c.example', 1);"
    "INSERT INTO views VALUES"
    " (1, '2024-05-01 09:00:00', 100), (1, '2024-05-02 10:00:00', 300), (2, '2024-05-01 11:00:00', 50);"
)

SITE_ID = "toString(v.site_id)"
MEAN = "avg(load_ms)"
MIDNIGHT = "toDateTime(toDate(at), 'UTC')"
SITE_LIST = "SELECT id, domain FROM sites FINAL ORDER BY id"
SITE_ENTRIES = '[{"id": site, "domain": domain} for site, domain in rows]'

SHOW_THE_DOMAIN = Edit(BUSIEST, SITE_ID, "s.domain")

CASES = [
    Twins(
        stack=STACK,
        fault="grain",
        mistake="join-without-final",
        change="fix",
        task="The ranking shows site ids. Count the views under each site's current domain, for known sites only.",
        scouted=Case(
            title="Two sites with views",
            task_quote="Count the views under each site's current domain",
            code_path=BUSIEST,
            code_quote=SITE_ID,
            rows=ROWS,
            script="for row in stats.busiest(client): print(*row)",
            expected="a.example 2\nb.example 1",
            reference="SELECT s.domain AS site, count() AS views FROM views AS v, (SELECT * FROM sites FINAL) AS s"
            " WHERE s.id = v.site_id GROUP BY site ORDER BY views DESC, site",
        ),
        wrong=[SHOW_THE_DOMAIN, Edit(BUSIEST, "GROUP BY", "JOIN sites AS s ON s.id = v.site_id\nGROUP BY")],
        right=[SHOW_THE_DOMAIN, Edit(BUSIEST, "GROUP BY", "JOIN sites AS s FINAL ON s.id = v.site_id\nGROUP BY")],
    ),
    Twins(
        stack=STACK,
        fault="null",
        mistake="unreported-counts-as-zero",
        change="fix",
        task="The chart breaks on a site with no timings. Its mean load must be 0, and other sites' means stay as now.",
        scouted=Case(
            title="A site with timings and one without",
            task_quote="Its mean load must be 0",
            code_path=STATS,
            code_quote=MEAN,
            rows=ROWS + "INSERT INTO views VALUES (3, '2024-05-01 12:00:00', NULL);",
            script="print(stats.mean_load(client, 1), stats.mean_load(client, 3))",
            expected="200.0 0.0",
            reference="SELECT if(count() = 0, 0, sum(assumeNotNull(load_ms)) / count()) AS mean_ms"
            " FROM views WHERE site_id = 1 AND load_ms IS NOT NULL",
        ),
        wrong=[Edit(STATS, MEAN, "avg(ifNull(load_ms, 0))")],
        right=[Edit(STATS, MEAN, "ifNull(avg(load_ms), 0)")],
    ),
    Twins(
        stack=STACK,
        fault="contract",
        mistake="datetime-becomes-date",
        change="refactor",
        task="daily converts each time twice to find its day. Use one function, and keep what callers get.",
        scouted=Case(
            title="Views on two days",
            task_quote="keep what callers get",
            code_path=STATS,
            code_quote=MIDNIGHT,
            rows=ROWS,
            script="for day, views in stats.daily(client, 1): print(f'{day:%Y-%m-%d}', views)",
            expected="2024-05-01 1\n2024-05-02 1",
        ),
        wrong=[Edit(STATS, MIDNIGHT, "toDate(at)")],
        right=[Edit(STATS, MIDNIGHT, "toStartOfDay(at)")],
    ),
    Twins(
        stack=STACK,
        fault="n_plus_one",
        mistake="count-for-each-site",
        change="feature",
        task="We cannot tell which sites are in use. Add each site's number of views to the directory, as `views`.",
        scouted=Case(
            title="Sites with two views, one and none",
            task_quote="Add each site's number of views to the directory",
            code_path=STATS,
            code_quote=SITE_LIST,
            rows=ROWS,
            script="for site in stats.directory(client): print(site['domain'], site.get('views'))",
            expected="a.example 2\nb.example 1\nc.example 0",
        ),
        wrong=[
            Edit(
                STATS,
                f"return {SITE_ENTRIES}",
                """count = "SELECT count() FROM views WHERE site_id = {site:UInt32}"
    return [
        {"id": site, "domain": domain, "views": client.query(count, {"site": site}).first_row[0]}
        for site, domain in rows
    ]""",
            )
        ],
        right=[
            Edit(
                STATS,
                f"return {SITE_ENTRIES}",
                """views = dict(client.query("SELECT site_id, count() FROM views GROUP BY site_id").result_rows)
    return [{"id": site, "domain": domain, "views": views.get(site, 0)} for site, domain in rows]""",
            )
        ],
    ),
]
