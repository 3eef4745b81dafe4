"""The objects of sizing, which the extender, the operator and the commands all read."""
