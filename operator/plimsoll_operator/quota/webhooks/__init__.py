"""The admission webhooks. Every replica serves them, and all of them fail open."""
