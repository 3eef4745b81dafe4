"""Answers kube-scheduler and Prometheus."""
