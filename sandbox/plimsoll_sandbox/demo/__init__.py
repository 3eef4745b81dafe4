"""The demo: sizing, placement and quota on the sandbox, with every figure read back from the cluster."""
