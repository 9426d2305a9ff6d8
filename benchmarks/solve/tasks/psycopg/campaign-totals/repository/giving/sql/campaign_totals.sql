-- Campaigns that have any of the tags, or all campaigns if there are none. Only settled gifts count.
SELECT c.name,
       count(g.id) AS gifts,
       count(DISTINCT g.donor_email) AS donors,
       coalesce(sum(g.cents), 0) AS raised,
       coalesce(sum(r.cents), 0) AS refunded
FROM campaigns c
LEFT JOIN campaign_tags t ON t.campaign_id = c.id AND t.tag = ANY(%(tags)s::text[])
LEFT JOIN gifts g ON g.campaign_id = c.id AND g.state = 'settled'
LEFT JOIN refunds r ON r.gift_id = g.id
WHERE cardinality(%(tags)s::text[]) = 0 OR t.tag IS NOT NULL
GROUP BY c.id
ORDER BY raised DESC, c.name
