"""What rehearsing a migration is on any database: a search for rows on which it does harm."""
