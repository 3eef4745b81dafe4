"""Mistakes on the command line, none of which needs a cluster."""

import json
import socket
import subprocess
import sys

import pytest
import yaml
from typer.testing import CliRunner

from plimsoll_cli.main import app
from plimsoll_cli.quota.tables import print_request


@pytest.fixture
def closed_port():
    with socket.socket() as bound:  # ours, and not listening
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


@pytest.fixture
def kubeconfig(tmp_path, closed_port):
    config = {
        "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{closed_port}"}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "current-context": "c",
    }
    (path := tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    return f"--kubeconfig={path}"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["request", "cpu"], "is not KEY=QUANTITY"),
        (["request", "cpu=1", "cpu=2"], "given twice"),
        (["request", "nvidia.com/gpu=1"], "Use requests.nvidia.com/gpu"),
        (["request", ","], "from 1 to 64 keys"),
        (["request", "cpu=1", "-n", "../secrets"], "lower-case"),
        (["request", "cpu=1"], "no answer from"),
        (["status"], "no answer from"),
        (["adopt"], "no answer from"),
    ],
)
def test_a_quota_command_names_what_is_wrong(kubeconfig, arguments, words):
    result = CliRunner().invoke(app, ["quota", *arguments, kubeconfig], catch_exceptions=False)

    assert result.exit_code != 0 and words in result.stderr


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--model={folder}/none", "cannot read the model"),
        ("--cert-dir={folder}", "cannot use tls.crt and tls.key"),
        ("--metrics-port={taken}", "cannot listen on 127.0.0.1"),
    ],
)
def test_an_operator_that_cannot_start_says_why(kubeconfig, tmp_path, closed_port, flag, words):
    flag = flag.format(folder=tmp_path, taken=closed_port)
    command = [sys.executable, "-m", "plimsoll_cli", "operator", kubeconfig, "--metrics-port=0", flag]

    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)

    assert result.returncode == 1 and words in result.stderr and "Traceback" not in result.stderr


def test_what_a_tenant_wrote_is_printed_as_text(capsys):
    report = {
        "namespace": "a",
        "name": "b",
        "phase": "Rejected",
        "enforced": False,
        "granted": {},
        "used": {},
    }

    print_request(report | {"asked": {"[/bold]": "\x1b[2J"}, "message": "[red]no"})

    printed = capsys.readouterr().out
    assert "[/bold]" in printed and "[red]no" in printed and "\x1b" not in printed


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["quota", "status", "--json"], "no answer from"),
        (["quota", "status", "-o", "json"], "no answer from"),
        (["quota", "status", "--output=json", "--pool", "No Pool"], "lower-case"),
        (["quota", "status", "--json", "--poll"], "No such option"),
        (["quota", "request", "cpu", "--json"], "is not KEY=QUANTITY"),
        (["sizes", "-ojson"], "no answer from"),
    ],
)
def test_an_error_is_json_where_json_was_asked_for(kubeconfig, arguments, words):
    result = CliRunner().invoke(app, [*arguments, kubeconfig], catch_exceptions=False)

    assert result.exit_code != 0 and words in json.loads(result.stdout)["error"]
