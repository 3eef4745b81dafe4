"""A cluster with a past, for `sandbox up --history`: five teams that Plimsoll has watched for eight days."""
