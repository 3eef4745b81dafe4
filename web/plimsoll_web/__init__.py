"""`plimsoll ui`: a read-only site that shows the savings and their reasons. It decides nothing."""
