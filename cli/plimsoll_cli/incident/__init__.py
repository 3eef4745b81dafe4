"""The commands for an incident: `plimsoll status`, `pause` and `resume`."""
