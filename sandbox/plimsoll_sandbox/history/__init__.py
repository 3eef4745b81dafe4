"""A cluster with a past, for `sandbox up --history`: five teams, and the eight days that Plimsoll has watched."""
