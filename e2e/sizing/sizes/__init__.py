"""Sizes, exemptions and refusals, on nodes that have room."""
