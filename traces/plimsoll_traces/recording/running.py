"""Runs a recording: gathers stretches until it is done or stopped, then writes what it has."""

import asyncio
import contextlib
import hashlib
import logging
import math
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from plimsoll_kube.api.client import Client, connect
from plimsoll_kube.api.credentials import load_credentials
from plimsoll_kube.api.errors import ForbiddenError, KubeError
from plimsoll_kube.usage.prometheus import PrometheusAccess, PrometheusError, connect_prometheus
from plimsoll_traces import PlacementTrace, Provenance, QuotaTrace, TraceError, write_placement, write_quota
from plimsoll_traces.base import DAY, RECORD_COMMAND
from plimsoll_traces.composing.recipes import count_steps
from plimsoll_traces.recording.anonymizing import anonymized
from plimsoll_traces.recording.checking import check_store
from plimsoll_traces.recording.placement import placement_trace
from plimsoll_traces.recording.querying import History, checked_selector
from plimsoll_traces.recording.quota import quota_trace
from plimsoll_traces.recording.sampling import sample_autoscalers, sample_objects, sample_quotas, sample_usage
from plimsoll_traces.recording.spool import Spool
from plimsoll_traces.recording.stretches import Stretch
from plimsoll_traces.recording.survey import survey

logger = logging.getLogger(__name__)

_QUERY_STEPS = 72  # 6 hours of 5 minutes: 11 million points at 150,000 pods, and Prometheus allows 50
_SAMPLE_STEPS = 12  # a live stretch is written again after every sample
_REGROW_AFTER = 8  # answers in a row
_RETRY_SECONDS = 1.0
_PARTIAL_RETRIES = 2


@dataclass(frozen=True, kw_only=True)
class Plan:
    folder: Path
    duration: int  # seconds
    step: int = 300
    prometheus: PrometheusAccess | None = None  # without it, the live cluster is sampled
    selector: str = ""
    end: float | None = None  # of the history to read; by default, now
    kubeconfig: Path | None = None
    ask_cluster: bool = False  # for the labels and rules that Prometheus lacks
    anonymize: bool = False


@dataclass(frozen=True, kw_only=True)
class Recording:
    placement: PlacementTrace
    quota: QuotaTrace | None
    why_no_quota: str
    cut_short_by: str | None  # an interruption or an error


def record(plan: Plan, progress: Callable[[int, int], None] = lambda done, total: None) -> Recording:
    recorder = _Recorder(plan, progress)
    try:
        asyncio.run(recorder.gather())
        cut_short_by = None
    except (KeyboardInterrupt, asyncio.CancelledError):
        cut_short_by = "interrupted"
    except KubeError as error:
        cut_short_by = str(error)
    try:
        placement, quota, why_no_quota = recorder.write()
    except TraceError as error:
        if cut_short_by:
            raise TraceError(f"{cut_short_by}; no trace was written") from error
        if not plan.prometheus:
            raise TraceError(f"{error}. The samples are kept: remove {plan.folder} to start again") from error
        recorder.spool.discard()  # so that the next try can have another URL or selector
        raise
    if not cut_short_by or plan.anonymize:  # the stretches hold real names
        recorder.spool.discard()
    return Recording(placement=placement, quota=quota, why_no_quota=why_no_quota, cut_short_by=cut_short_by)


class _Recorder:
    def __init__(self, plan: Plan, progress: Callable[[int, int], None]) -> None:
        self._plan, self._progress = plan, progress
        self._selector = checked_selector(plan.selector)
        count = count_steps(plan.duration / DAY, plan.step)
        if plan.prometheus:  # a header may choose the tenant
            plain = [value for _, value in plan.prometheus.headers if isinstance(value, str)]
            source = " ".join([plan.prometheus.url, self._selector, *plain])
        else:
            source = _api_server(plan.kubeconfig)
        # A digest, because a URL may hold a password.
        self.spool = Spool(
            plan.folder, {"source": hashlib.sha256(source.encode()).hexdigest(), "step": plan.step}
        )
        now = int(min(time.time(), math.inf if plan.end is None else plan.end) // plan.step)
        if now < count:
            raise TraceError("that history would start before 1970")
        earlier = self.spool.spans()
        first = now - count if plan.prometheus else earlier[0].start if earlier else now
        self._steps = range(first, first + count)
        self._live: Stretch | None = None

    async def gather(self) -> None:
        if task := asyncio.current_task():
            for stop in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(stop) is signal.SIG_DFL:  # not under nohup
                    asyncio.get_running_loop().add_signal_handler(stop, task.cancel)
        plan = self._plan
        async with contextlib.AsyncExitStack() as stack:
            if not plan.prometheus:
                await self._sample(await stack.enter_async_context(connect(plan.kubeconfig)))
                return
            if plan.ask_cluster:
                self._live = Stretch(first=0, stop=1)
                client = await stack.enter_async_context(connect(plan.kubeconfig))
                await sample_objects(client, self._live, 0)
                await sample_autoscalers(client, self._live, 0)
                with contextlib.suppress(ForbiddenError):  # only to learn which have a scope
                    await sample_quotas(client, self._live, 0)
            prometheus = await stack.enter_async_context(connect_prometheus(plan.prometheus))
            await self._query(History(prometheus=prometheus, step_seconds=plan.step, selector=self._selector))

    async def _query(self, history: History) -> None:
        """Halves the range when Prometheus refuses it, which also rides out a restart."""
        size, answers, is_checked = _QUERY_STEPS, 0, False
        while missing := self._first_missing():
            self._progress(missing.start - self._steps.start, len(self._steps))
            try:
                if not is_checked:
                    await check_store(await history.state(self._steps[-size:]))
                    is_checked = True
                self.spool.keep(await _read_whole(history, missing[:size]))
                answers += 1
            except PrometheusError as error:
                if size == 1:
                    raise
                size, answers = size // 2, 0
                logger.warning("Asking for %d steps at a time, because %s", size, error)
                await asyncio.sleep(_RETRY_SECONDS)
            if answers == _REGROW_AFTER:
                size, answers = min(2 * size, _QUERY_STEPS), 0

    def _first_missing(self) -> range:
        start = self._steps.start
        for span in self.spool.spans():
            if span.start > start:
                return range(start, min(span.start, self._steps.stop))
            start = max(start, span.stop)
        return range(start, self._steps.stop)

    async def _sample(self, client: Client) -> None:
        seconds, is_first = self._plan.step, True
        latest = self.spool.spans()[-1:]
        stretch = next(self.spool.stretches(latest[0])) if latest else None
        due = int(time.time() // seconds) + 1 if latest else self._steps.start
        while due < self._steps.stop:
            await asyncio.sleep(due * seconds - time.time())
            step = max(due, int(time.time() // seconds))
            if step >= self._steps.stop:
                return
            if stretch is None or step >= stretch.stop:
                stretch = Stretch(first=step, stop=step + _SAMPLE_STEPS)
            await _sample_all(client, stretch, step, strict=is_first)
            self.spool.keep(stretch)
            due, is_first = step + 1, False
            self._progress(due - self._steps.start, len(self._steps))

    def write(self) -> tuple[PlacementTrace, QuotaTrace | None, str]:
        plan, steps = self._plan, self._steps
        found = survey(self.spool.stretches(steps), steps, plan.step, self._live)
        placement = placement_trace(found, self.spool.stretches(steps))
        made = quota_trace(found, self.spool.stretches(steps))
        quota, why_no_quota = (None, made) if isinstance(made, str) else (made, "")
        if plan.anonymize:
            placement, quota = anonymized(placement, quota)
        recipe = {
            "command": RECORD_COMMAND,
            "source": "Prometheus" if plan.prometheus else "metrics.k8s.io",
            "step": plan.step,
            "anonymize": plan.anonymize,
        }
        notes = placement.provenance.notes + (quota.provenance.notes if quota else ())
        provenance = Provenance(credit=("The cluster's own history",), recipe=recipe, notes=notes)
        placement = replace(placement, provenance=provenance)
        write_placement(plan.folder, placement)
        if quota:
            write_quota(plan.folder, quota := replace(quota, provenance=provenance))
        return placement, quota, why_no_quota


async def _read_whole(history: History, steps: range) -> Stretch:
    """Asks again after a partial answer. One that stays so is kept, and noted in the trace."""
    stretch = await history.read(steps)
    for _ in range(_PARTIAL_RETRIES):
        if stretch.partial:
            await asyncio.sleep(_RETRY_SECONDS)
            stretch = await history.read(steps)
    return stretch


def _api_server(kubeconfig: Path | None) -> str:
    try:
        return load_credentials(kubeconfig).server
    except KubeError as error:
        raise TraceError(str(error)) from error


async def _sample_all(client: Client, stretch: Stretch, step: int, *, strict: bool) -> None:
    """A failure leaves a gap, but for the first sample's: then something is set up wrongly."""
    for sample, what in (
        (sample_objects, "nodes and pods"),
        (sample_usage, "metrics.k8s.io"),
        (sample_quotas, "quotas"),
        (sample_autoscalers, "autoscalers"),
    ):
        try:
            await sample(client, stretch, step)
        except KubeError as error:
            if strict and sample in (sample_objects, sample_usage):
                raise KubeError(f"cannot read {what}: {error}") from error
            logger.warning("This sample lacks %s: %s", what, error)
