"""`plimsoll trace`."""
