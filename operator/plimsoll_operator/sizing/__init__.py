"""Applies the advice of WorkloadProfiles to pods, at admission and in place."""
