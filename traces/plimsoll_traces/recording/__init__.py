"""Records a cluster's history as traces, with read access alone."""
