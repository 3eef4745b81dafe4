"""Nested groups of tenants: what each is guaranteed, the most that it may hold, and its weight."""
