"""The way back: pods get their room again on nodes that are full."""
