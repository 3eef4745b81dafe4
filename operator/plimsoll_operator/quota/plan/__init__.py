"""From the cache to writes and answers, changing nothing."""
