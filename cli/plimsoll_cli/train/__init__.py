"""`plimsoll train`."""
