"""`plimsoll evaluate`."""
