"""The objects that users write, parsed and checked."""
