"""`plimsoll quota`."""
