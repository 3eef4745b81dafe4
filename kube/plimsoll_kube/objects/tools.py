"""How CI, pipeline and serverless tools mark the pods of one recurring task.

These tools give each run a new owner or none, so an owner would make every run a stranger.
"""

import re
from typing import NamedTuple

from plimsoll_kube.objects.core import Metadata

NAMING_LABEL = "plimsoll.dev/workload"


class Tool(NamedTuple):
    kind: str
    keys: tuple[str, ...]  # a pod must have all of these labels, and their values make the name
    pod_name: str = ""  # or it must match this, whose groups make the name. Prometheus reads it too.
    optional: tuple[str, ...] = ()  # labels or annotations, added to the name where the pod has them
    marker: str = ""  # needed too, but no part of the name
    run_suffix: str = ""  # what differs from run to run, at the end of the name

    def name_of(self, pod: Metadata) -> str | None:
        labels, annotations = pod.labels or {}, pod.annotations or {}
        if self.marker and self.marker not in labels:
            return None
        if all(map(labels.get, self.keys)):
            parts = [labels[key] for key in self.keys]
        elif self.pod_name and (match := re.fullmatch(self.pod_name, _name(pod))):
            parts = list(match.groups())
        else:
            return None
        parts += filter(None, (labels.get(key) or annotations.get(key) for key in self.optional))
        return re.sub(f"{self.run_suffix}$", "", "/".join(parts))


# In both tables, the first that fits is taken. These name any pod.
NAMERS = (
    Tool("Named", (NAMING_LABEL,)),
    Tool("KnativeService", ("serving.knative.dev/service",)),
    Tool("KnativeService", ("serving.knative.dev/configuration",)),
)
# These name only runs: a tool's own Deployments may carry the same labels.
TOOLS = (
    Tool("SparkApp", ("sparkoperator.k8s.io/scheduled-app-name", "spark-role")),
    Tool("SparkApp", ("spark-app-name", "spark-role")),
    Tool("AirflowPod", ("dag_id", "task_id"), marker="kubernetes_pod_operator"),
    Tool("AirflowTask", ("dag_id", "task_id")),
    Tool("ActionsRunner", ("actions.github.com/scale-set-name",), "(.+)-[a-z0-9]{5}-runner-[a-z0-9]{5}"),
    Tool("ActionsRunner", ("runner-deployment-name",)),
    Tool(
        "GitLabJob",
        ("project.runner.gitlab.com/id",),
        "runner-.*-project-([0-9]+)-concurrent-.+",
        optional=("job.runner.gitlab.com/name",),
    ),
    Tool("JenkinsAgent", ("jenkins/label",), run_suffix=r"_\d+-[a-z0-9]{5}"),
    Tool("TektonTask", ("tekton.dev/pipelineTask", "tekton.dev/task")),
    Tool("TektonTask", ("tekton.dev/task",)),
    Tool("TektonTask", ("tekton.dev/pipelineTask",)),
    Tool("DagsterJob", ("dagster/job",), optional=("dagster/op",)),
    Tool("PrefectFlow", ("prefect.io/flow-name",), optional=("prefect.io/deployment-name",)),
    Tool("FlyteTask", ("workflow-name", "task-name")),
    Tool("ScaledJob", ("scaledjob.keda.sh/name",)),
)
KEYS = frozenset(key for tool in NAMERS + TOOLS for key in (*tool.keys, *tool.optional, tool.marker) if key)
TOOLS_PODS = "|".join(tool.pod_name for tool in TOOLS if tool.pod_name)
_is_tools_name = re.compile(TOOLS_PODS).fullmatch


def may_be_named(pod: Metadata) -> bool:
    """False for most pods, and much quicker than asking each tool."""
    return not KEYS.isdisjoint(pod.labels or ()) or bool(_is_tools_name(_name(pod)))


def _name(pod: Metadata) -> str:
    return pod.name or f"{pod.generate_name}x"
