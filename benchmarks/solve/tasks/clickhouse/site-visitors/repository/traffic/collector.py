def flush(client, views):
    """Called every few seconds with the (site, seen_at, visitor, path, is_bot) that have come in."""
    client.insert("page_views", views, column_names=["site", "seen_at", "visitor", "path", "is_bot"])
