"""Tells a change of a workload's size from the many resizes that carry it out."""

import math
from collections.abc import Iterable

from plimsoll_kube.sizing.pods import RESOURCES, quantities, size_of
from plimsoll_kube.sizing.profiles import MAX_CHANGES, Change
from plimsoll_operator.sizing.setbacks import moment
from plimsoll_policy.sizing.plan import Reasons
from plimsoll_policy.sizing.reasons import Reason
from plimsoll_policy.sizing.shapes import Size, Sizes

_SAME = 0.05  # sizes this near each other are one, as when the forecast drifts while a cut goes round
_SAME_FOR_NEW_PODS = 0.1
_OWN_USE_SECONDS = 600.0  # replicas that are sized one by one within this time are one change


class ChangeLog:
    """Of one workload."""

    def __init__(self, stored: Iterable[Change]) -> None:
        self.changes = list(stored)
        self._last: dict[tuple[str, int], float] = {}  # by container and resource
        self._own_use_at = -math.inf
        for change in self.changes:
            self._remember(change)

    def resized(self, old: Sizes, new: Sizes, reasons: Reasons, now: float) -> list[Change]:
        """The changes, if this pod is the first to get that size."""
        return self._note(old, new, reasons, now, same=_SAME)

    def admitted(self, written: Sizes, new: Sizes, reasons: Reasons, now: float) -> list[Change]:
        old = {
            name: Size(*(self._last.get((name, index), value) for index, value in enumerate(size)))
            for name, size in written.items()
        }
        return self._note(old, new, reasons, now, same=_SAME_FOR_NEW_PODS)

    def _note(self, old: Sizes, new: Sizes, reasons: Reasons, now: float, *, same: float) -> list[Change]:
        found = []
        for name, size in new.items():
            changed: dict[Reason, list[int]] = {}
            for index, reason in enumerate(reasons[name]):
                if reason == Reason.OWN_USE:
                    known = now - self._own_use_at < _OWN_USE_SECONDS
                else:
                    known = math.isclose(self._last.get((name, index), -1.0), size[index], rel_tol=same)
                if size[index] != old[name][index] and not known:
                    changed.setdefault(reason, []).append(index)
            found += [
                Change(
                    time=moment(now),
                    container=name,
                    old=_only(old[name], indexes),
                    new=_only(size, indexes),
                    reason=reason.value,
                    message=reason.message,
                )
                for reason, indexes in changed.items()
            ]
        for change in found:
            self._remember(change)
        self.changes = (self.changes + found)[-MAX_CHANGES:]
        return found

    def _remember(self, change: Change) -> None:
        if change.reason == Reason.OWN_USE:
            self._own_use_at = change.time.timestamp()
            return
        for index, name in enumerate(RESOURCES):
            if name in change.new or name in change.old:
                self._last[change.container, index] = size_of(change.new)[index]


def _only(size: Size, indexes: list[int]) -> dict[str, str]:
    return {name: value for name, value in quantities(size).items() if RESOURCES.index(name) in indexes}


def describe(changes: Iterable[Change]) -> str:
    """Such as "app: cpu from 2 to 250m (Forecast). The request covers ..."."""
    sentences = []
    for change in changes:
        moves = " and ".join(
            f"{name} from {change.old.get(name, 'none')} to {change.new.get(name, 'none')}"
            for name in RESOURCES
            if name in change.old or name in change.new
        )
        sentences.append(f"Container {change.container}: {moves} ({change.reason}). {change.message}")
    return " ".join(sentences)
