"""What the webhooks, the admission policies and the roles let people do."""

import pytest

from e2e.quota.helpers import API, CPU, GPU, MEMORY, Team, condition, eventually, refusal
from plimsoll_sandbox.api import Api

MANUAL = {"metadata": {"annotations": {"plimsoll.dev/manual": "true"}}}
MISTAKES = [
    ({"nvidia.com/gpu": "1"}, "InvalidKey", "Use requests.nvidia.com/gpu"),
    ({"limits.nvidia.com/gpu": "1"}, "InvalidKey", "Use requests.nvidia.com/gpu"),
    ({GPU: "500m"}, "InvalidQuantity", "Ask for a whole number, such as 1"),
    ({"cpu": "1", CPU: "2"}, "ConflictingKeys", "Keep only requests.cpu"),
    ({MEMORY: "12GB"}, "InvalidQuantity", "write it like"),
    ({MEMORY: 64}, "InvalidQuantity", "means 64 bytes. Give it a unit, such as 64Gi"),
    ({CPU: "NaN"}, "InvalidQuantity", "write it like"),
    ({CPU: -1}, "InvalidQuantity", "zero or more"),
]


@pytest.fixture
def user(sandbox):
    """A client for somebody with one of the stock roles in the team's namespace."""

    def bind(team, name, role, *rules):
        rbac = "rbac.authorization.k8s.io"
        metadata = {"name": name, "namespace": team.name}
        if rules:
            sandbox.api.create(
                {"apiVersion": f"{rbac}/v1", "kind": "Role", "metadata": metadata, "rules": list(rules)}
            )
        reference = {"apiGroup": rbac, "kind": "Role" if rules else "ClusterRole", "name": role}
        subjects = [{"kind": "User", "name": name}]
        binding = {"kind": "RoleBinding", "metadata": metadata, "roleRef": reference, "subjects": subjects}
        sandbox.api.create({"apiVersion": f"{rbac}/v1", **binding})
        client = Api(sandbox.plane.kubeconfig_for_user(name))
        eventually(lambda: refusal(lambda: client.get(f"{team.path}/resourcequotas")) is None, bool)
        return client

    return bind


@pytest.mark.parametrize(("hard", "_", "cure"), MISTAKES, ids=[str(mistake[0]) for mistake in MISTAKES])
def test_the_webhook_refuses_a_mistake_with_its_cause_and_cure(new_pool, hard, _, cure):
    team = new_pool("10").team()

    message = refusal(lambda: team.file(hard))

    assert cure in message and next(iter(hard)) in message


def test_the_webhook_refuses_a_scoped_quota_and_only_warns_of_what_a_sync_may_yet_mend(new_pool, api):
    team = new_pool("10").team()
    team.give_quota({"pods": "3"}, "low", scopes=["BestEffort"])
    team.file({CPU: "1"})
    outsider = Team(api)

    api.create(team.manifest({CPU: "2"}, "renamed", quotaName="compute"), dryRun="All")
    assert "Edit compute instead" in api.warnings[0]
    assert "never takes over a scoped quota" in eventually(
        lambda: refusal(lambda: api.create(team.manifest({"pods": "9"}, "low"), dryRun="All")), bool
    )
    api.create(outsider.manifest({CPU: "1"}))
    assert "is in no QuotaPool. Ask the platform team" in api.warnings[0]
    assert "is in no QuotaPool" in outsider.until()["message"]


def test_the_webhook_warns_of_a_quota_below_use(new_pool, api):
    pool = new_pool("100", perNamespace={"max": {CPU: "5"}})
    team = pool.team()
    team.run_pod("9")
    pool.until(lambda status: status["used"][CPU] == "9")

    for ask, words in (
        ("4", "You ask for 4 cpu"),
        ("12", f"perNamespace.max of pool {pool.name} allows 5 cpu"),
    ):
        api.create(team.manifest({CPU: ask}), dryRun="All")
        assert f"{words}, and the namespace already uses 9." in api.warnings[0]


def test_the_webhook_refuses_a_pool_with_a_mistake(new_pool):
    assert "In capacity, requests.cpu: 'ten' is not a quantity" in refusal(lambda: new_pool("ten"))
    assert "min (3) is above max (2)" in refusal(lambda: new_pool("1", relaxFactor={"min": 3, "max": 2}))


def test_the_webhook_warns_when_a_new_key_would_start_refusing_pods(new_pool, api):
    team = new_pool("100").team()
    team.give_quota({"cpu": "1"})
    team.ask({CPU: "1"})
    limits = [{"type": "Container", "defaultRequest": {"memory": "1Gi"}}]
    metadata = {"name": "defaults", "namespace": team.name}
    api.create({"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": {"limits": limits}})

    change = {"spec": {"hard": {CPU: "2", MEMORY: "2Gi", "limits.cpu": "4"}}}
    api.request("PATCH", f"{team.requests}/compute", change, "application/merge-patch+json")

    (warning,) = api.warnings
    assert "pods that do not set limits.cpu will be refused" in warning


@pytest.mark.parametrize("role", ["admin", "edit"])
def test_admins_and_editors_file_requests_under_their_own_name_and_cannot_write_status(new_pool, user, role):
    team = new_pool("100").team()
    alice = user(team, "alice", role)
    manifest = team.manifest({CPU: "1"})
    manifest["metadata"]["annotations"] = {"plimsoll.dev/requested-by": "somebody-else"}

    alice.create(manifest)

    assert team.until()["requestedBy"] == "alice"
    assert [d["requestedBy"] for d in team.ask({CPU: "2"})["decisions"]] == ["alice", "admin"]
    forged = {"status": {"creditScore": 1}}
    assert "forbidden" in refusal(lambda: alice.patch(f"{team.requests}/compute/status", forged))
    assert "forbidden" in refusal(lambda: alice.get("/api/v1/namespaces/plimsoll-system/configmaps"))


def test_viewers_read_requests_and_cannot_file_them(new_pool, user):
    team = new_pool("100").team()
    viewer = user(team, "vera", "view")

    assert viewer.items(team.requests) == []
    assert "forbidden" in refusal(lambda: viewer.create(team.manifest({CPU: "1"})))


def test_a_managed_quota_is_changed_only_by_an_admin_who_annotates_it(new_pool, api, user):
    team = new_pool("100").team()
    team.ask({CPU: "2"})
    rule = {"apiGroups": [""], "resources": ["resourcequotas"], "verbs": ["*"]}
    bob = user(team, "bob", "bob", rule)
    raised = {"spec": {"hard": {CPU: "50"}}}
    edits = [
        raised,
        {"spec": {"hard": None}},
        {"spec": {"scopes": ["Terminating"]}},
        {"metadata": {"labels": None}},
    ]

    for client in (api, bob):
        assert all(
            refusal(lambda client=client, edit=edit: client.patch(team.quota_path, edit)) for edit in edits
        )
        assert "plimsoll.dev/manual=true" in refusal(lambda client=client: client.delete(team.quota_path))
        assert refusal(lambda client=client: client.delete(f"{team.path}/resourcequotas"))
    assert "Only an admin" in refusal(lambda: bob.patch(team.quota_path, MANUAL))
    bob.patch(team.quota_path, {"metadata": {"labels": {"cost-centre": "7"}}})
    api.patch(team.quota_path, MANUAL)
    assert "Only an admin" in refusal(lambda: bob.patch(team.quota_path, raised))
    assert team.hard() == {CPU: "2"}


def test_an_admins_edit_stands_until_they_hand_the_quota_back(new_pool, api):
    pool = new_pool("100")
    team = pool.team()
    team.ask({CPU: "2"})

    api.patch(team.quota_path, MANUAL | {"spec": {"hard": {CPU: "50"}}})

    team.until_enforced_says("Manual")
    team.ask({CPU: "3"})
    assert pool.until(lambda status: status["granted"][CPU] == "50") and team.hard() == {CPU: "50"}
    api.patch(team.quota_path, {"metadata": {"annotations": {"plimsoll.dev/manual": None}}})
    team.until_granted(3)
    team.until_event("Resumed")


def test_with_the_operator_down_nothing_is_held_up_and_its_own_checks_follow(new_pool, api, stopped, user):
    pool = new_pool("100")
    leaving, staying, careless, outsider = pool.team(), pool.team(), pool.team(), Team(api)
    leaving.ask({CPU: "1"})
    staying.ask({CPU: "1"})
    alice = user(staying, "alice", "edit")

    with stopped():
        api.delete(leaving.path)
        staying.run_pod("1")
        staying.until_running(1)
        assert refusal(lambda: api.delete(staying.quota_path))
        forged = {"metadata": {"annotations": {"plimsoll.dev/requested-by": "somebody-else"}}}
        assert "records who asked" in refusal(lambda: alice.patch(f"{staying.requests}/compute", forged))
        alice.patch(
            f"{staying.requests}/compute", {"spec": {"hard": {CPU: "2"}}}, fieldManager="kubectl-edit"
        )
        staying.file({CPU: "9"}, "again", quotaName="compute")
        outsider.file({CPU: "1"})
        for number, (hard, _, _) in enumerate(MISTAKES):
            careless.file(hard, f"mistake-{number}")
        broken = new_pool("ten")
        broken_team = broken.team()
        broken_team.file({CPU: "1"})
        eventually(lambda: api.find(leaving.path) is None, bool)
        assert staying.hard() == {CPU: "1"}

    def rejected(team, name="compute"):
        status = team.until(name=name)
        assert status["phase"] == "Rejected"
        return condition({"status": status}, "Granted")

    for number, (_, reason, cure) in enumerate(MISTAKES):
        found = rejected(careless, f"mistake-{number}")
        assert (found["reason"], cure in found["message"]) == (reason, True)
    assert api.items(f"{careless.path}/resourcequotas") == []
    assert rejected(staying, "again")["reason"] == "DuplicateRequest"
    assert staying.until_granted(2)["requestedBy"] == "unknown (through kubectl-edit)"
    assert "'ten' is not a quantity" in broken.until_condition("Ready", "False")["message"]
    assert broken_team.until()["phase"] == "Waiting"
    assert rejected(outsider)["reason"] == "NoPool"

    api.patch(outsider.path, {"metadata": {"labels": pool.labels}})
    api.patch(f"/apis/{API}/quotapools/{broken.name}", {"spec": {"capacity": {CPU: "10"}}})
    outsider.until_granted(1)
    broken_team.until_granted(1)
