"""Where measured usage comes from: metrics.k8s.io or Prometheus."""
