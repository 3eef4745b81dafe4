"""Talking to the API server: the client, credentials, watches and Leases."""
