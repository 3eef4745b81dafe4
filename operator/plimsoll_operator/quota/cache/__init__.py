"""What is known of the cluster, and the watches that keep it current."""
