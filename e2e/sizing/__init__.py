"""Sizing on the real control plane."""
