"""Honest requests. An Advisor learns what each container needs, and `size_pod` fits that to one pod."""

from plimsoll_policy.sizing.advice import Advice, Advisor
from plimsoll_policy.sizing.fitting import Container, Size, resize_due, size_pod

__all__ = ["Advice", "Advisor", "Container", "Size", "resize_due", "size_pod"]
