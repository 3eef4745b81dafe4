"""What Plimsoll is doing to a cluster, as `plimsoll status` and the web page show it."""
