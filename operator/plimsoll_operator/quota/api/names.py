"""The paths, labels and annotations of the quota API."""

GROUP = "plimsoll.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
MANAGER = "plimsoll-operator"  # the field manager of our writes

POOLS = f"/apis/{API_VERSION}/quotapools"
REQUESTS = f"/apis/{API_VERSION}/quotarequests"
QUOTAS = "/api/v1/resourcequotas"
NAMESPACES = "/api/v1/namespaces"
NODE_POOLS = "/apis/karpenter.sh/v1/nodepools"

# On a ResourceQuota.
MANAGED = f"{GROUP}/managed"  # the label that the admission policy guards
MANUAL = f"{GROUP}/manual"  # set by an admin: Plimsoll keeps its hands off
REVISION = f"{GROUP}/revision"  # changes with every write, so that a stale one is refused
GRANTED = f"{GROUP}/granted"  # what Plimsoll wrote, to tell when somebody else has
LENT = f"{GROUP}/lent"  # the part of that which is a loan
BEFORE_OVERRIDE = f"{GROUP}/before-override"  # what to return to

# On a QuotaRequest.
REQUESTED_BY = f"{GROUP}/requested-by"
REQUESTED_GENERATION = f"{GROUP}/requested-generation"

NUDGED = f"{GROUP}/nudged"  # on a workload
POOLED = f"{GROUP}/pooled"  # on a namespace: the label by which the refusal webhook and the nudge are scoped
NODE_POOL = "karpenter.sh/nodepool"  # on a node


def requests_in(namespace: str) -> str:
    return f"/apis/{API_VERSION}/namespaces/{namespace}/quotarequests"


def quotas_in(namespace: str) -> str:
    return f"{NAMESPACES}/{namespace}/resourcequotas"
