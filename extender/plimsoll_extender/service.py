"""Runs the extender: its watches, its sampling and its two servers, all on one event loop."""

import asyncio
import contextlib
import gc
import logging
import signal
import socket
import uuid

import uvloop
from prometheus_client import Gauge, disable_created_metrics

from plimsoll_extender.feed.cluster import Cluster
from plimsoll_extender.feed.nominations import nominations
from plimsoll_extender.feed.sampling import Sampler, usage_source
from plimsoll_extender.metrics import PREFIX, Metrics
from plimsoll_extender.profiles.publisher import Publisher
from plimsoll_extender.rebalancing.mover import Mover
from plimsoll_extender.responsiveness import keep_collections_short
from plimsoll_extender.scoring import Scorer
from plimsoll_extender.serving.app import create_app, scored_route
from plimsoll_extender.serving.gauges import Gauges
from plimsoll_extender.serving.server import Server
from plimsoll_extender.settings import Settings
from plimsoll_kube.api.client import Client, connect
from plimsoll_kube.api.leases import Election
from plimsoll_kube.health import serving_health
from plimsoll_policy.models.reloading import ReloadingModel
from plimsoll_policy.placement import load_model
from plimsoll_policy.sizing.margins import load_margins

logger = logging.getLogger(__name__)

Address = tuple[str, int]
_LEASE_SECONDS = 15
_FIRST_USAGE_SECONDS = 10.0  # how long readiness waits for a slow source of profiles or usage


def run(settings: Settings, *, address: Address, metrics_address: Address) -> None:
    """Returns after SIGTERM or Ctrl-C."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    with contextlib.suppress(asyncio.CancelledError):
        uvloop.run(_serve(settings, address, metrics_address))


async def _serve(settings: Settings, address: Address, metrics_address: Address) -> None:
    serving = asyncio.current_task()
    assert serving
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    metrics = Metrics()
    cluster = Cluster(settings, metrics)
    model = ReloadingModel(settings.model, load_model)
    margins = ReloadingModel(settings.sizing_model, load_margins)
    cluster.workloads.use(margins.current)
    scorer = Scorer(cluster, model.current, settings, metrics)
    waiting_for: str | None = "waiting for the lists of nodes and pods"

    async with contextlib.AsyncExitStack() as stack:
        client = await stack.enter_async_context(connect(settings.kubeconfig, manager="plimsoll-extender"))
        sampler = Sampler(cluster, await stack.enter_async_context(usage_source(client, settings)), metrics)
        watches = cluster.watches(client)
        metrics.registry.register(Gauges(cluster, watches))
        listener = stack.enter_context(_listen(address))
        host, port = metrics_address
        await stack.enter_async_context(
            serving_health(
                host=host,
                port=port,
                registry=metrics.registry,
                unready=lambda: waiting_for,
                routes=[scored_route(cluster)],
            )
        )
        election = _election(client, settings, metrics)
        gc.freeze()  # the modules stay for good, and walking them makes a full collection a long pause

        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        tasks.create_task(Server(create_app(scorer, metrics)).serve([listener]))
        tasks.create_task(_expire(cluster))
        tasks.create_task(scorer.follow(model))
        tasks.create_task(cluster.workloads.follow(margins))
        for watch in watches:
            tasks.create_task(watch.run())
            await watch.synced.wait()
        cluster.synced = True
        if settings.goal == "pack":
            tasks.create_task(nominations(client, cluster).run())
        if settings.namespace:
            waiting_for = "waiting for the WorkloadProfiles"
            publisher = Publisher(
                client, cluster, settings, metrics.registry, leading=lambda: election.leading
            )
            tasks.create_task(publisher.run())
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(publisher.watch.synced.wait(), _FIRST_USAGE_SECONDS)

        waiting_for = "waiting for the first samples of usage"
        tasks.create_task(sampler.run(settings.usage_interval_seconds))
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(sampler.tried_all.wait(), _FIRST_USAGE_SECONDS)
        tasks.create_task(keep_collections_short())
        waiting_for = None
        if settings.namespace:
            tasks.create_task(_campaign(election))
        if settings.rebalancing != "off":
            mover = Mover(client, scorer, settings, metrics.registry, leading=lambda: election.leading)
            tasks.create_task(mover.run())
        logger.info("Ready on %s:%d, with the %s policy", *address, settings.policy)


def _election(client: Client, settings: Settings, metrics: Metrics) -> Election:
    """Its leader does all the writing. It need not be the replica that kube-scheduler's leader calls."""
    election = Election(
        client,
        namespace=settings.namespace or "",
        name="plimsoll-extender",
        identity=f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}",
        duration_seconds=_LEASE_SECONDS,
    )
    leader = Gauge(f"{PREFIX}leader", "1 on the replica that holds the Lease.", registry=metrics.registry)
    leader.set_function(lambda: election.leading)
    return election


async def _campaign(election: Election) -> None:
    try:
        await election.run()
    finally:
        await election.release()


def _listen(address: Address) -> socket.socket:
    return socket.create_server(address, family=socket.AF_INET6 if ":" in address[0] else socket.AF_INET)


async def _expire(cluster: Cluster) -> None:
    while True:
        await asyncio.sleep(1)
        await cluster.calls.between(cluster.ledger.expire_in_slices(cluster.clock()))
