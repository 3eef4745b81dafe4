"""Names the nodes that stay hot, and moves replicas off them."""
