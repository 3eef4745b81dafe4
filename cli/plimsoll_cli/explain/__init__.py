"""`plimsoll explain`."""
