SELECT c.name,
       COALESCE(SUM(o.total), 0) AS revenue,
       COALESCE(SUM(i.quantity), 0) AS items
FROM customers c
LEFT JOIN orders o ON o.customer_id = c.id
LEFT JOIN order_items i ON i.order_id = o.id
GROUP BY c.id
ORDER BY revenue DESC, c.name;
