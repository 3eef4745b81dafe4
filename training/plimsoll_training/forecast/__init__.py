"""Trains the forecast."""
