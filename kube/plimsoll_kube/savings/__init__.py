"""Reads the savings account from a cluster, and writes the edits that belong in Git as patches."""
