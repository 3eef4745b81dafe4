"""Finds the API server, and who we are to it."""

import os
import ssl
import threading
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from plimsoll_kube.api.errors import CredentialsError

MAX_KUBECONFIG_BYTES = 16 * 2**20
_loading = threading.Lock()  # the loader shares its temporary files between calls


@dataclass(frozen=True, kw_only=True)
class Credentials:
    server: str
    authorization: str | None = field(repr=False)
    tls: ssl.SSLContext
    tls_server_name: str | None
    proxy: str | None


def load_credentials(kubeconfig: Path | None) -> Credentials:
    """Reads `kubeconfig`. Without one: $KUBECONFIG, then the pod's service account, then ~/.kube/config."""
    from kubernetes import client, config  # half a second, which most commands need not pay

    in_pod = kubeconfig is None and not os.getenv("KUBECONFIG") and "KUBERNETES_SERVICE_HOST" in os.environ
    source = "the service account" if in_pod else _existing(kubeconfig)
    settings = client.Configuration()
    try:
        with ExitStack() as stack:
            if in_pod:
                config.load_incluster_config(settings)
            else:
                # The loader writes embedded keys to files, which a killed process would leave behind.
                stack.enter_context(_loading)
                scratch = stack.enter_context(TemporaryDirectory())
                config.load_kube_config(
                    source, client_configuration=settings, persist_config=False, temp_file_path=scratch
                )
            tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
            if settings.cert_file:
                tls.load_cert_chain(settings.cert_file, settings.key_file)
    except Exception as error:  # the loader lets out whatever a malformed file leads to
        # A YAML error quotes the line, which may hold a token.
        reason = getattr(error, "problem", None) or error
        raise CredentialsError(f"cannot load credentials from {source}: {reason}") from error
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # older cluster CAs lack key identifiers
    if not settings.verify_ssl:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    token = settings.api_key.get("BearerToken") or settings.api_key.get("authorization")
    return Credentials(
        server=settings.host,
        authorization=token.strip() if token else None,
        tls=tls,
        tls_server_name=settings.tls_server_name,
        proxy=settings.proxy,
    )


def _existing(kubeconfig: Path | None) -> str:
    named = str(kubeconfig or os.getenv("KUBECONFIG") or "~/.kube/config")
    found = [path for part in named.split(os.pathsep) if (path := Path(part).expanduser()).is_file()]
    if not found:
        raise CredentialsError(f"there is no kubeconfig at {named}: name one with --kubeconfig")
    for path in found:
        if path.stat().st_size > MAX_KUBECONFIG_BYTES:
            raise CredentialsError(f"{path} is over the limit of {MAX_KUBECONFIG_BYTES // 2**20} MiB")
    return os.pathsep.join(map(str, found))
