"""Whoever will not have a sized pod gets the pod as it was written."""

from contextlib import suppress

import pytest

from e2e.sizing.helpers import AS_WRITTEN, SHORT, eventually, requests_of, template, uids
from plimsoll_kube.sizing.pods import LABEL
from plimsoll_sandbox import manifests
from plimsoll_sandbox.api import ApiError
from plimsoll_sandbox.nodes.script import is_ready

RULE = "a pod needs a whole core"
ADMISSION = {"apiVersion": "admissionregistration.k8s.io/v1"}


def require_a_core(app, *, of_user="true"):
    """On new pods alone, as such rules usually are."""
    api, metadata = app.api, {"name": app.namespace}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    enough = "!quantity(object.spec.containers[0].resources.requests.cpu).isLessThan(quantity('1'))"
    spec = {
        "matchConstraints": {
            "resourceRules": [rule],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": app.namespace}},
        },
        "matchConditions": [{"name": "user", "expression": of_user}],
        "validations": [{"expression": enough, "message": RULE}],
    }
    api.create(ADMISSION | {"kind": "ValidatingAdmissionPolicy", "metadata": metadata, "spec": spec})
    binding = {"policyName": app.namespace, "validationActions": ["Deny"]}
    api.create(
        ADMISSION | {"kind": "ValidatingAdmissionPolicyBinding", "metadata": metadata, "spec": binding}
    )

    def in_force():
        try:
            api.create(manifests.pod(app.namespace, "small", template(SHORT)), dryRun="All")
        except ApiError as error:
            return RULE in str(error)
        return False

    eventually(in_force)


def as_written_because(app, reason):
    status = app.profile(lambda status: status.get("reason") == reason)["status"]
    eventually(lambda: app.events(f"Sizing{reason}"))
    return status["message"]


def test_no_running_pod_is_lowered_to_a_size_that_a_new_pod_would_be_refused(apps, in_place):
    app = apps["ruled-first"]
    require_a_core(app)
    app.api.patch("/api/v1/namespaces/ruled-first", {"metadata": {"labels": {LABEL: "enabled"}}})
    assert RULE in as_written_because(app, "Refused")
    (pod,) = app.pods()
    assert requests_of(pod) == requests_of(app.new_pod()) == AS_WRITTEN and pod["metadata"]["generation"] == 1


@pytest.mark.parametrize(
    ("name", "of_user"),
    [("ruled-later", "true"), ("ruled-for-controllers", "!request.userInfo.username.contains('plimsoll')")],
    ids=["for everyone", "not for Plimsoll's dry runs"],
)
def test_a_rollout_goes_on_as_written_once_its_sized_pods_are_refused(apps, name, of_user, in_place):
    app = apps[name]
    old = uids(app.until(lambda pod: requests_of(pod)[0] < 1))
    require_a_core(app, of_user=of_user)
    app.roll_out()
    app.until(
        lambda pod: is_ready(pod) and requests_of(pod) == AS_WRITTEN and pod["metadata"]["uid"] not in old
    )
    assert RULE in as_written_because(app, "Refused")


def test_an_operator_that_recreates_every_sized_pod_is_left_in_peace(apps, in_place):
    app, deleted = apps["fought-over"], set()

    def fight():
        for pod in app.pods():
            if requests_of(pod) != AS_WRITTEN and pod["metadata"]["uid"] not in deleted:
                deleted.add(pod["metadata"]["uid"])
                with suppress(ApiError):
                    app.api.delete(app.path_of(pod))
        return app.events("SizingReplaced")

    eventually(fight)
    assert "deleted and made again" in as_written_because(app, "Replaced")
    app.until(lambda pod: requests_of(pod) == AS_WRITTEN)
    assert len(deleted) >= 3
