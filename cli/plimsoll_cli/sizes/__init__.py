"""`plimsoll sizes`."""
