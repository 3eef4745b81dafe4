"""Keeps the load ledger up to date with the cluster."""
