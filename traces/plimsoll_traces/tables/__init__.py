"""Reads tables as people export and edit them. Every fault is reported with its file, row and column."""
