SELECT t.channel AS channel,
       count() AS trials,
       countIf(p.first_paid IS NOT NULL AND p.first_paid < t.started_at + INTERVAL 14 DAY) AS converted,
       avgIf((p.first_paid - t.started_at) / 86400, p.first_paid < t.started_at + INTERVAL 14 DAY) AS days_to_pay
FROM trials AS t
LEFT JOIN (
    SELECT account, min(paid_at) AS first_paid FROM payments WHERE cents > 0 GROUP BY account
) AS p ON p.account = t.account
WHERE toDate(t.started_at) BETWEEN {first:Date} AND {last:Date}
GROUP BY channel
ORDER BY channel
