"""Each alert fires on its own fault and on no other, as judged by promtool."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from plimsoll_sandbox.chart import named, render

pytestmark = pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool (Debian's prometheus)")

MINUTES = 480
# A series is its first value and its rise in each minute.
HEALTHY = {
    "plimsoll_scheduler_untried_age_seconds": (1, 0),
    "plimsoll_routing_active": (1, 0),
    "plimsoll_kubelet_rejections_total": (3, 0),
    "plimsoll_scheduler_version_skew": (0, 0),
    "plimsoll_placement_pods": (50, 0),
    "plimsoll_placement_decisions_total": (0, 100),
    "plimsoll_placement_abstentions_total": (0, 1),
    "plimsoll_placement_fallbacks_total": (0, 10),
    'plimsoll_placement_nodes{sample="fresh"}': (9, 0),
    'plimsoll_placement_nodes{sample="stale"}': (1, 0),
    "plimsoll_placement_watch_age_seconds": (30, 0),
    "plimsoll_placement_model_refused": (0, 0),
    'plimsoll_rebalancing_paused{reason="not_ready"}': (0, 0),
    "plimsoll_rebalancing_errors_total": (5, 0),
    'plimsoll_operator_leader{instance="a"}': (1, 0),
    'plimsoll_operator_leader{instance="b"}': (0, 0),
    "plimsoll_quota_last_round_timestamp_seconds": (0, 60),
    "plimsoll_quota_write_failures_total": (2, 0),
    "plimsoll_quota_round_failures_total": (2, 0),
    "plimsoll_quota_used": (80, 0),
    "plimsoll_quota_capacity": (100, 0),
    'plimsoll_quota_model_reloads_total{result="refused"}': (0, 0),
    'plimsoll_quota_model_reloads_total{result="loaded"}': (0, 1),
    "plimsoll_webhook_certificate_expiry_timestamp_seconds": (100 * 86400, 0),
    'plimsoll_sizing_memory_kills_total{sized="true"}': (5, 0),
    'plimsoll_sizing_memory_kills_total{sized="false"}': (0, 1),
    'plimsoll_sizing_resizes_total{result="failed"}': (1, 0),
    'plimsoll_sizing_longest_wait_seconds{namespace="shop",reason="Eviction"}': (590, 0),
    "plimsoll_sizing_usage_fresh": (1, 0),
    "plimsoll_sizing_model_refused": (0, 0),
    'plimsoll_profile_writes_total{result="done"}': (0, 10),
    'plimsoll_profile_writes_total{result="failed"}': (0, 1),
}
FAULTS = {
    "PlimsollSizedPodsKilled": {'plimsoll_sizing_memory_kills_total{sized="true"}': (0, 1)},
    "PlimsollPodWaitsForRoom": {
        'plimsoll_sizing_longest_wait_seconds{namespace="shop",reason="Eviction"}': (610, 0)
    },
    "PlimsollResizesFailing": {'plimsoll_sizing_resizes_total{result="failed"}': (0, 1)},
    "PlimsollSizingModelRefused": {"plimsoll_sizing_model_refused": (1, 0)},
    "PlimsollSizingPaused": {"plimsoll_sizing_usage_fresh": (0, 0)},
    "PlimsollProfilesFailing": {'plimsoll_profile_writes_total{result="done"}': (0, 0)},
    "PlimsollPodsUntried": {"plimsoll_scheduler_untried_age_seconds": (0, 60)},
    "PlimsollRoutingStopped": {"plimsoll_routing_active": (0, 0)},
    "PlimsollKubeletRejections": {"plimsoll_kubelet_rejections_total": (0, 1)},
    "PlimsollVersionSkew": {"plimsoll_scheduler_version_skew": (-1, 0)},
    "PlimsollExtenderDown": {"plimsoll_placement_pods": None},
    "PlimsollNotScoring": {"plimsoll_placement_abstentions_total": (0, 50)},
    "PlimsollUsageStale": {'plimsoll_placement_nodes{sample="fresh"}': (0, 0)},
    "PlimsollWatchStale": {"plimsoll_placement_watch_age_seconds": (0, 60)},
    "PlimsollPlacementFallingBack": {"plimsoll_placement_fallbacks_total": (0, 90)},
    "PlimsollPlacementModelRefused": {"plimsoll_placement_model_refused": (1, 0)},
    "PlimsollNodeHot": {'plimsoll_rebalancing_hot_node_load{node="n1",resource="cpu"}': (0.95, 0)},
    "PlimsollMovesStopped": {'plimsoll_rebalancing_paused{reason="not_ready"}': (1, 0)},
    "PlimsollQuotaNoLeader": {'plimsoll_operator_leader{instance="a"}': (0, 0)},
    "PlimsollQuotaPoolStalled": {"plimsoll_quota_last_round_timestamp_seconds": (60, 0)},
    "PlimsollQuotaRoundsFailing": {"plimsoll_quota_round_failures_total": (0, 30)},
    "PlimsollQuotaWritesFailing": {"plimsoll_quota_write_failures_total": (0, 2)},
    "PlimsollQuotaPoolOverrun": {"plimsoll_quota_used": (120, 0)},
    "PlimsollQuotaModelRefused": {'plimsoll_quota_model_reloads_total{result="refused"}': (0, 1)},
    "PlimsollOperatorDown": {"plimsoll_webhook_certificate_expiry_timestamp_seconds": None},
    "PlimsollCertificateExpiring": {"plimsoll_webhook_certificate_expiry_timestamp_seconds": (5 * 86400, 0)},
}


@pytest.fixture(scope="module")
def rules():
    return named(
        render("1.34.3", {"sizing": {"enabled": True}, "monitoring": {"alerts": True}}),
        "PrometheusRule",
        "plimsoll",
    )["spec"]


def case(series, firing):
    return {
        "interval": "1m",
        "input_series": [
            {"series": name, "values": f"{shape[0]}+{shape[1]}x{MINUTES}"}
            for name, shape in series.items()
            if shape
        ],
        "promql_expr_test": [
            {
                "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                "eval_time": f"{MINUTES}m",
                "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing],
            }
        ],
    }


def test_each_alert_fires_on_its_own_fault_alone(rules, tmp_path):
    assert {rule["alert"] for group in rules["groups"] for rule in group["rules"]} == set(FAULTS)
    cases = [case(HEALTHY, []), *(case(HEALTHY | fault, [name]) for name, fault in FAULTS.items())]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))
    tests = {"rule_files": ["rules.yaml"], "evaluation_interval": "5m", "tests": cases}
    (tmp_path / "tests.yaml").write_text(json.dumps(tests))
    for arguments in (["check", "rules", "rules.yaml"], ["test", "rules", "tests.yaml"]):
        done = subprocess.run(["promtool", *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs/operate/operating.md").read_text()
    assert [name for name in FAULTS if name not in manual] == []
