SELECT toString(v.site_id) AS site, count() AS views
FROM views AS v
GROUP BY site
ORDER BY views DESC, site
