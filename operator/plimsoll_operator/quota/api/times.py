"""Times as Kubernetes writes them."""

from datetime import UTC, datetime


def timestamp(text: str) -> float:
    return datetime.fromisoformat(text.upper()).timestamp()


def rfc3339(now: float) -> str:
    return datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
