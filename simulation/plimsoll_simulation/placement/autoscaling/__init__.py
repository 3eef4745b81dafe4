"""Node autoscalers: their rules, the nodes that they can add, and their part in a replay."""
