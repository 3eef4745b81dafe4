"""Pods, nodes and quantities, read as Kubernetes reads them."""
