"""Lays a status out on one screen, however large the cluster is."""

import textwrap

from plimsoll_kube.status.survey import Problem, Status

_WIDTH = 100
_MOST_PAUSES = 2
_MOST_PROBLEMS = 4
_MOST_NAMES = 2


def screen(status: Status) -> str:
    scope = f"namespace {status.namespace}" if status.namespace else "the whole cluster"
    version = f" {status.settings['version']} in {status.installed_in}" if status.settings else ""
    lines = [f"Plimsoll{version}, for {scope}", ""]
    rows = [
        *(("Paused", text) for text in _pauses(status)),
        ("Sizing", _sizing(status)),
        ("Workloads", _counts(status.workloads) or "None has a profile."),
        ("Placing", _placing(status)),
        ("Moves", _moves(status)),
        ("Quota", _quota(status)),
    ]
    for heading, text in rows:
        lines += _wrapped(text, f"{heading:11}")
    lines += ["", "Needs attention:" if status.problems else "Nothing is stuck."]
    for problem in status.problems[:_MOST_PROBLEMS]:
        lines += _wrapped(_problem(problem), "- ")
    if len(status.problems) > _MOST_PROBLEMS:
        lines.append(f"- {len(status.problems) - _MOST_PROBLEMS} more, which --json lists.")
    if status.unseen:
        lines += _wrapped(f"Your rights do not show {', or '.join(status.unseen)}.", "")
    return "\n".join(lines)


def _pauses(status: Status) -> list[str]:
    texts = [
        f"Since {pause.since:%Y-%m-%d %H:%M} UTC, {textwrap.shorten(pause.text, 200).rstrip('.')}. "
        f"{'It restores the written requests. ' if pause.restore else ''}`{pause.resume}` ends it."
        for pause in status.pauses[:_MOST_PAUSES]
    ]
    if len(status.pauses) > _MOST_PAUSES:
        texts.append(f"{len(status.pauses) - _MOST_PAUSES} more, which --json lists.")
    return texts or ["No." if status.installed_in else "Not in this namespace."]


def _sizing(status: Status) -> str:
    lowered = "No pod is lowered."
    if status.lowered_pods:
        lowered = (
            f"Pods lowered: {status.lowered_pods}, by {status.lowered_cores:.1f} cores "
            f"and {status.lowered_bytes / 2**30:.1f} GiB."
        )
    return f"{_switch(status, 'sizing')} {lowered}"


def _placing(status: Status) -> str:
    everywhere = status.settings.get("routing") == "all"
    switch = "On for all namespaces." if everywhere else _switch(status, "placement")
    goal = f" The goal is {status.settings['goal']}." if status.settings.get("placement") == "on" else ""
    return f"{switch}{goal} Pods placed: {status.placed_pods}."


def _moves(status: Status) -> str:
    if status.settings.get("rebalancing") == "report":
        return "Hot nodes are only reported. A sized pod can still be replaced, to get its room back."
    return _switch(status, "rebalancing")


def _quota(status: Status) -> str:
    if status.settings.get("quota") == "off":
        return "Off."
    return f"Requests: {_counts(status.quota_requests)}" if status.quota_requests else "There is no request."


def _switch(status: Status, job: str) -> str:
    if status.settings.get(job) == "off":
        return "Off."
    if job not in status.labelled:
        return "On." if status.settings else "Not known."
    if not status.namespace:
        return f"On. Namespaces labelled: {status.labelled[job]}."
    return f"The namespace is {'' if status.labelled[job] else 'not '}labelled for it."


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in sorted(counts.items())) + "." if counts else ""


def _problem(problem: Problem) -> str:
    names = ", ".join(problem.names[:_MOST_NAMES])
    if len(problem.names) > _MOST_NAMES:
        names += f" and {len(problem.names) - _MOST_NAMES} more"
    return " ".join(filter(None, (problem.what, names and f"({names})", problem.advice)))


def _wrapped(text: str, start: str) -> list[str]:
    indent = " " * len(start)
    return textwrap.wrap(text, _WIDTH, initial_indent=start, subsequent_indent=indent, break_on_hyphens=False)
