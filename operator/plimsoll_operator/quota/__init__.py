"""Answers QuotaRequests. A round reads the `cache`, makes a `plan`, then runs `apply` and `status`."""
