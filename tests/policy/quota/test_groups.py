import numpy as np
import pytest

from plimsoll_policy.quota import Group, Groups, Lending, Limits, Reason
from tests.policy.quota.driving import HOUR, NONE, SHIPPED, Rounds

every_policy = pytest.mark.parametrize(
    "model", [SHIPPED, SHIPPED.rule, None], ids=["masp", "rule", "max-min"]
)


def grouped(of_tenant, *tree, **limits):
    groups = tuple(Group(name=str(index), **group) for index, group in enumerate(tree))
    return Limits(groups=Groups(tree=groups, of_tenant=of_tenant), **limits)


def fill(rounds, rows, rounds_run=60):
    """These teams deploy all that they get, and always have a pod of one core refused."""
    pressing = np.isin(np.arange(len(rounds.pool.tenants)), rows)
    rounds.run()
    for _ in range(rounds_run):
        rounds.run(used=np.nan_to_num(rounds.totals) * pressing, blocked=1.0 * pressing)


@every_policy
def test_a_guarantee_is_granted_at_once_to_a_group_that_comes_late(model):
    limits = grouped((-1, 0, 0), {"guaranteed": 40}, factor_max=1)
    rounds = Rounds(capacity=100, asked=[500, NONE, NONE], model=model, limits=limits)
    fill(rounds, [0])
    assert rounds.totals[0] == pytest.approx(60)
    assert rounds.reasons[0] == Reason.RESERVED
    assert rounds.run(asked=[500, 30, 30])[1:] == pytest.approx([20, 20])


@every_policy
def test_others_borrow_an_idle_guarantee_and_lose_what_they_do_not_use_when_it_is_asked_for(model):
    limits = grouped((-1, 0), {"guaranteed": 40}, factor_max=1, lending=Lending(), unit=1)
    rounds = Rounds(capacity=100, asked=[500, NONE], model=model, limits=limits)
    fill(rounds, [0], 100)
    assert rounds.last.quota[0] <= 60 < 95 <= rounds.totals[0]
    rounds.run(asked=[500, 40], used=[70, 0])
    assert rounds.totals == [70, 30]
    rounds.run(used=[50, 0])
    assert rounds.last.quota[1] == 40


@every_policy
def test_a_guarantee_does_not_wait_for_borrowers_where_the_pool_may_overcommit(model):
    limits = grouped((-1, 0), {"guaranteed": 40}, lending=Lending())
    rounds = Rounds(capacity=100, asked=[500, NONE], model=model, limits=limits)
    fill(rounds, [0], 100)
    assert rounds.run(asked=[500, 40])[1] == 40
    assert rounds.last.charge <= rounds.last.ceiling


@every_policy
def test_small_asks_do_not_take_a_guarantee(model):
    limits = grouped((-1, 0), {"guaranteed": 70}, factor_max=1)
    assert Rounds(capacity=100, asked=[50, NONE], model=model, limits=limits).run()[0] <= 30


@every_policy
def test_every_maximum_above_a_team_bounds_its_firm_and_lent_quota(model):
    limits = grouped((1, 2, 2), {"most": 50}, {"parent": 0, "most": 10}, {"parent": 0}, lending=Lending())
    rounds = Rounds(capacity=100, asked=[90, 90, 90], model=model, limits=limits)
    fill(rounds, [0, 1, 2])
    assert rounds.last.group_charge[:, 0] == pytest.approx([50, 10, 40], abs=1)
    assert (rounds.last.group_charge[:2, 0] <= [50 + 1e-9, 10 + 1e-9]).all()
    assert rounds.reasons == [Reason.GROUP_MAX] * 3


@every_policy
def test_a_group_keeps_room_for_the_guarantee_of_a_group_inside_it(model):
    limits = grouped((0, 1), {"most": 50, "guaranteed": 20}, {"parent": 0, "guaranteed": 20})
    rounds = Rounds(capacity=100, asked=[90, NONE], model=model, limits=limits)
    fill(rounds, [0])
    assert rounds.run(asked=[90, 20]) == pytest.approx([30, 20])


def test_scarce_room_and_basic_shares_go_by_weight_and_not_by_the_number_of_teams():
    limits = grouped((0, 1, 1), {"weight": 2}, {})
    rounds = Rounds(capacity=120, asked=[500] * 3, model=None, limits=limits)
    assert rounds.run() == pytest.approx([80, 20, 20])
    assert rounds.last.basic_share[:, 0] == pytest.approx([20, 5, 5])


@pytest.mark.parametrize("lending", [None, Lending()])
def test_under_masp_a_heavier_group_ends_with_more(lending):
    limits = grouped((0, 1), {"weight": 2}, {}, factor_max=1, lending=lending)
    rounds = Rounds(capacity=120, asked=[500, 500], limits=limits)
    fill(rounds, [0, 1], 100)
    assert rounds.totals == pytest.approx([80, 40], abs=6)


def test_reclaim_leaves_a_guarantee():
    limits = grouped((0,), {"guaranteed": 40}, reclaim_after_seconds=HOUR)
    rounds = Rounds(capacity=100, asked=[80], quota=[80], limits=limits)
    assert rounds.run_for(4 * HOUR)[-1] == [40]


def ask_in_turn(model, limits_for, *, all_exist, resources=("requests.cpu",), capacity=100):
    """Four teams each ask for 20. Returns their quotas."""
    firm = []
    for team in range(4):
        later = [NONE] * (3 - team) if all_exist else []
        rounds = Rounds(
            capacity=capacity,
            resources=resources,
            asked=[20] * (team + 1) + later,
            quota=[*firm, NONE, *later],
            model=model,
            limits=limits_for(team + 1 + len(later)),
        )
        firm = rounds.run_for(HOUR, every=HOUR // 4)[-1][: team + 1]
    return np.array(firm)


@every_policy
@pytest.mark.parametrize("lending", [None, Lending()])
@pytest.mark.parametrize("group", [{"most": 8}, {"most": 8, "guaranteed": 8}])
def test_each_team_under_a_groups_maximum_gets_a_basic_share_whoever_asks_first(model, lending, group):
    firm = ask_in_turn(model, lambda teams: grouped((0,) * teams, group, lending=lending), all_exist=True)
    assert firm.min() >= 8 / 4 / 4 - 1e-9
    assert firm.sum() <= 8 + 1e-9


def test_a_maximum_on_what_has_no_capacity_keeps_basic_shares_too():
    def limits_for(teams):
        return grouped((0,) * teams, {"most": 16}, unit=1)

    firm = ask_in_turn(SHIPPED, limits_for, all_exist=True, resources=("pods",), capacity=np.inf)
    assert firm.tolist() == [13, 1, 1, 1]


@pytest.mark.parametrize(
    "limits_for",
    [lambda teams: grouped((0,) * teams, {"most": 8}), lambda _: Limits(max_granted=8)],
    ids=["a group's max", "maxGranted"],
)
def test_an_ask_alone_leaves_basic_shares_for_namespaces_that_do_not_exist_yet(limits_for):
    assert ask_in_turn(SHIPPED, limits_for, all_exist=False).min() >= 8 / 4 / 4 - 1e-9


def test_a_team_that_uses_its_quota_gets_all_of_a_maximum_but_the_others_basic_shares():
    rounds = Rounds(capacity=100, asked=[20, NONE], limits=grouped((0, 0), {"most": 8}, lending=Lending()))
    fill(rounds, [0])
    assert rounds.totals[0] == pytest.approx(7)
