"""Tells people the outcome: statuses, Events and metrics."""
