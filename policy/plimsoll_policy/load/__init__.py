"""The load ledger, workload profiles and the forecast."""
