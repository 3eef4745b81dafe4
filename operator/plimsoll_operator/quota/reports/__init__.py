"""What `plimsoll quota status` and the web page show of requests and pools."""
