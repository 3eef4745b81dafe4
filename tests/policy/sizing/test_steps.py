from dataclasses import dataclass, field

from plimsoll_policy.sizing import ContainerTerms, Evict, Pace, Reason, Resize, Size, Terms, Wait, Waiting
from tests.policy.sizing.rig import GIB, NOW, constraints, container, lowered, need, needs, planned, pod

OFF = constraints(off=Reason.NOT_LABELLED)


@dataclass
class Cluster:
    free: float = 0.0
    ending: float = 0.0
    evictable: bool = True
    grows: bool = True
    plans: list = field(default_factory=list)
    pod_count = 100

    def room(self, node):
        return Size(self.free, 1000 * GIB)

    def leaving(self, node):
        return Size(self.ending, 0)

    def may_evict(self, workload, pod):
        return self.evictable

    def could_place(self, workload, pod, size):
        return self.grows

    def neighbours(self, node):
        return self.plans


def steps(*plans, kind=None, **cluster):
    found = Pace().steps(plans, Cluster(plans=list(plans), **cluster), NOW)
    return [each for each in found if kind is None or isinstance(each, kind)]


def owed(count=8, **rest):
    return planned([lowered(f"p{n}", **rest) for n in range(count)], limits=OFF)


def waits(found):
    return {each.wait for each in found if isinstance(each, Waiting)}


def test_raises_never_book_more_than_the_node_has():
    resizes = steps(owed(), free=4.0, kind=Resize)
    assert 3.3 < sum(each.sizes["app"].cpu - 0.3 for each in resizes) <= 4.0 + 1e-9


def test_where_the_node_is_full_a_quarter_of_the_workload_is_replaced_at_a_time():
    evictions = steps(owed(), kind=Evict)
    assert [each.size for each in evictions] == [Size(2, 4 * GIB)] * 2
    starting = planned(
        [
            *(lowered(f"p{n}") for n in range(6)),
            pod("x", phase="pending", sized_at=NOW),
            pod("y", ready=False, sized_at=NOW),
        ],
        limits=OFF,
    )
    assert not steps(starting, kind=Evict)


def test_pods_that_all_starve_unready_can_still_be_replaced():
    assert len(steps(owed(ready=False), kind=Evict)) == 2


def test_nothing_is_evicted_in_vain():
    assert waits(steps(owed(2), ending=4.0)) == {Wait.NEIGHBOUR}
    assert waits(steps(owed(), grows=False)) == {Wait.CLUSTER_TOO_SMALL}
    assert waits(steps(owed(), evictable=False)) == {Wait.EVICTION}


def test_only_room_that_plimsoll_took_is_worth_an_eviction():
    short = needs(need(cpu=4.0))
    assert not steps(planned([pod("a"), pod("b")], short), kind=Evict)
    assert steps(planned([lowered("a"), lowered("b")], short), kind=Evict)
    assert not steps(planned([lowered("a"), lowered("b")], needs(need(cpu=0.34))), kind=Evict)


def test_a_pause_stops_evictions_and_not_raises():
    paused = planned([lowered("a"), lowered("b")], needs(need(cpu=1.0)), limits=constraints(pause="hold"))
    found = steps(paused, free=0.7)
    assert [type(each) for each in found] == [Resize, Waiting]
    assert waits(found) == {Wait.RESUME}


def test_a_neighbour_makes_room_for_a_lone_replica():
    def neighbour(name, cores, **rest):
        pods = [
            pod(f"{name}{n}", container(written=Size(8, GIB), current=Size(cores, GIB)), **rest)
            for n in range(2)
        ]
        return planned(pods, needs(need(cpu=cores)), key=f"other/{name}")

    (eviction,) = steps(owed(1), neighbour("s", 0.5), neighbour("m", 2.0), neighbour("l", 6.0), kind=Evict)
    assert (eviction.workload, eviction.for_pod.name, eviction.for_sizes["app"].cpu) == ("other/m", "p0", 2)
    assert waits(steps(owed(1), neighbour("m", 2.0, pinned=True))) == {Wait.NO_NEIGHBOUR}


def test_raises_come_before_cuts_and_namespaces_take_turns():
    greedy = [planned([pod("a"), pod("b")], key=f"greedy/w{n}") for n in range(200)]
    modest = planned([pod("a"), pod("b")], key="modest/w")
    short = planned([lowered("a"), lowered("b")], needs(need(cpu=1.0)), key="late/w")
    found = [each.workload for each in steps(*greedy, modest, short, free=100)]
    assert found[:4] == ["late/w", "late/w", "greedy/w0", "modest/w"]
    assert len(found) < 55
    assert len(set(found[2:])) == len(found[2:])  # one pod of two at a time


def test_behind_a_replica_that_never_comes_up_a_neighbour_makes_room():
    broken = planned([lowered("a"), lowered("b"), pod("c", ready=False)], limits=OFF)
    others = planned([lowered("x", cpu=1.8), lowered("y", cpu=1.8)], needs(need(cpu=1.8)), key="other/w")
    assert [each.workload for each in steps(broken, others, kind=Evict)] == ["other/w"]


def test_a_neighbour_leaves_for_no_more_than_was_written():
    greedy = planned([lowered(cpu=1.9)], needs(need(cpu=7.0)))
    others = planned([lowered("x", cpu=1.8), lowered("y", cpu=1.8)], needs(need(cpu=1.8)), key="other/w")
    assert not steps(greedy, others, free=0.1, kind=Evict)
    assert len(steps(greedy, others, kind=Evict)) == 1


def test_a_team_s_floor_is_worth_an_eviction_however_near_it_is():
    floor = (Terms(containers={"*": ContainerTerms(least=Size(0.33, 0))}),)
    assert steps(planned([lowered("a"), lowered("b")], terms=floor), kind=Evict)
