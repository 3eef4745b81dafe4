"""Publishes what is known of each workload as a WorkloadProfile, and carries on from those."""
