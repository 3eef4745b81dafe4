"""An answer that a page opens with."""

from dataclasses import dataclass

from plimsoll_traces.base import DAY
from plimsoll_traces.summary import Summary, duration_text

ENOUGH_TO_JUDGE = 2 * DAY  # a day to learn, and a day to be scored
_ENOUGH_FOR_WEEKS = 8 * DAY


@dataclass(frozen=True, kw_only=True)
class Verdict:
    helps: bool
    headline: str
    detail: str = ""


def unless_faulty(verdict: Verdict, summary: Summary) -> Verdict:
    """A trace in the wrong units replays as smoothly as a sound one."""
    if not summary.faults:
        return verdict
    headline = f"No verdict: this trace looks wrong. {summary.faults[0]}"
    return Verdict(helps=False, headline=headline, detail="Mend it before you trust the figures below.")


def unless_too_short(verdict: Verdict, seconds: float) -> Verdict:
    """A trace that has no morning after the cuts shows their saving and none of their harm."""
    if seconds >= ENOUGH_TO_JUDGE:
        return verdict
    return Verdict(
        helps=False,
        headline=_too_short(seconds),
        detail=f"For this short time alone: {verdict.headline} {verdict.detail}".strip(),
    )


def length_warning(seconds: float) -> str:
    """What a trace of this length cannot show, or ""."""
    if seconds < ENOUGH_TO_JUDGE:
        return _too_short(seconds)
    return "The trace is under 8 days long, so it may lack a weekly peak." * (seconds < _ENOUGH_FOR_WEEKS)


def _too_short(seconds: float) -> str:
    return (
        f"Too short to judge: this trace covers {duration_text(seconds)}, "
        f"and a verdict needs {duration_text(ENOUGH_TO_JUDGE)}."
    )


def rounded(amount: float) -> float:
    return round(amount, 0 if abs(amount) >= 100 else 1) + 0.0  # never -0


def figure(amount: float) -> str:
    return f"{rounded(amount):,.1f}".removesuffix(".0")
