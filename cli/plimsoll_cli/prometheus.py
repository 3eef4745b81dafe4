"""The options with which commands reach Prometheus."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from plimsoll_cli.errors import fail

if TYPE_CHECKING:
    from plimsoll_kube.usage.prometheus import PrometheusAccess

TokenFile = Annotated[Path | None, typer.Option(help="A bearer token for Prometheus.")]
CaFile = Annotated[Path | None, typer.Option(help="The CA that signs Prometheus's certificate.")]
BasicAuthFile = Annotated[Path | None, typer.Option(help="user:password, or a mounted basic-auth Secret.")]
Headers = Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="Such as X-Scope-OrgID=prod.")]
HeaderFiles = Annotated[list[str] | None, typer.Option(metavar="NAME=FILE", help="A secret header.")]


def access_to(
    url: str | None,
    *,
    token_file: Path | None,
    ca_file: Path | None,
    basic_auth_file: Path | None,
    headers: list[str] | None,
    header_files: list[str] | None,
) -> "PrometheusAccess | None":
    from plimsoll_kube.usage.prometheus import PrometheusAccess

    if not url:
        if token_file or ca_file or basic_auth_file or headers or header_files:
            fail("the other --prometheus options need --prometheus-url")
        return None
    secrets = [(name, Path(file)) for name, file in _pairs("--prometheus-header-file", header_files)]
    return PrometheusAccess(
        url=url,
        token_file=token_file,
        ca_file=ca_file,
        basic_auth_file=basic_auth_file,
        headers=(*_pairs("--prometheus-header", headers), *secrets),
    )


def named_queries(url: str | None, queries: list[str] | None) -> dict[str, str]:
    if queries and not url:
        fail("the other --prometheus options need --prometheus-url")
    named = {}
    for query in queries or ():
        name, _, text = query.partition("=")
        if not text.strip():
            fail(f"--prometheus-query takes NAME=PROMQL, and got {query!r}")
        named[name.strip()] = text
    return named


def _pairs(flag: str, options: list[str] | None) -> list[tuple[str, str]]:
    """A colon, as curl takes, does as well as an equals sign."""
    pairs = [[part.strip() for part in re.split("[=:]", option, maxsplit=1)] for option in options or ()]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        fail(f"{flag} takes a header's name, an equals sign, and more after it")
    return [(name, value) for name, value in pairs]
