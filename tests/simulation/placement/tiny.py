import numpy as np

from plimsoll_traces import FOREVER, Nodes, PlacementTrace, Pods, Usage
from plimsoll_traces.base import texts

GIB, STEP = 2**30, 300
_POD = {"kind": "Job", "workload": None, "first": 0, "last": None, "request": 1, "uses": 1}
_POD |= {"priority": 0, "max_wait": np.inf, "node": -1, "allowed": 0, "unmovable": "", "hpa": 0.0}


def tiny(pods, *, nodes=1, steps=4, zones=None, node_ends=None, allowed=()):
    """Nodes have 10 cores. Each pod is a dict of what differs from _POD, with its life in steps."""
    pods = [_POD | {"workload": f"w{row}", "last": steps} | pod for row, pod in enumerate(pods)]
    column = {name: np.array([pod[name] for pod in pods]) for name in _POD}
    rows = np.array(
        [(row, step) for row, pod in enumerate(pods) for step in range(pod["first"], pod["last"])]
    )
    request = np.column_stack([column["request"], np.full(len(pods), GIB)]).astype(float)
    return PlacementTrace(
        nodes=Nodes(
            name=texts([f"n{number}" for number in range(nodes)]),
            zone=texts(zones or ["a"] * nodes),
            capacity=np.tile([10.0, 64 * GIB], (nodes, 1)),
            slots=np.full(nodes, 110),
            created=np.zeros(nodes, np.int64),
            ended=np.array(node_ends or [FOREVER] * nodes),
        ),
        pods=Pods(
            name=texts([f"p{row}" for row in range(len(pods))]),
            namespace=texts(["team"] * len(pods)),
            kind=texts(column["kind"].tolist()),
            workload=texts(column["workload"].tolist()),
            created=column["first"] * STEP,
            ended=column["last"] * STEP,
            request=request,
            unmovable=texts(column["unmovable"].tolist()),
            hpa_target=np.column_stack([column["hpa"], np.zeros(len(pods))]),
            limit=np.zeros_like(request),
            **{name: column[name] for name in ("priority", "max_wait", "node", "allowed")},
        ),
        usage=Usage.from_rows(
            pod=rows[:, 0],
            step=rows[:, 1],
            cpu=column["uses"][rows[:, 0]],
            memory=request[rows[:, 0], 1],
            steps=steps,
        ),
        allowed_nodes=np.array([[True] * nodes, *allowed]),
        step=STEP,
    )
