"""Finds the API server, and who we are to it."""

import os
import ssl
import threading
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

from plimsoll_kube.api.errors import CredentialsError

MAX_KUBECONFIG_BYTES = 16 * 2**20
_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_Entry = dict[str, Any]  # a context, a user or a cluster
_loading = threading.Lock()  # the loader shares its temporary files between calls


@dataclass(frozen=True, kw_only=True)
class Credentials:
    server: str
    authorization: str | None = field(repr=False)
    impersonation: tuple[tuple[str, str], ...]
    tls: ssl.SSLContext
    tls_server_name: str | None
    proxy: str | None = field(repr=False)

    @property
    def headers(self) -> list[tuple[str, str]]:
        """Who we are, for every call."""
        return [*([("Authorization", self.authorization)] if self.authorization else ()), *self.impersonation]


def load_credentials(kubeconfig: Path | None) -> Credentials:
    """Reads `kubeconfig`. Without one: $KUBECONFIG, then the pod's service account, then ~/.kube/config."""
    from kubernetes import client, config  # half a second, which most commands need not pay

    source = "the service account" if _in_pod(kubeconfig) else _existing(kubeconfig)
    settings, user, cluster = client.Configuration(), {}, {}
    try:
        with ExitStack() as stack:
            if _in_pod(kubeconfig):
                config.load_incluster_config(settings)
            else:
                # The loader writes embedded keys to files, which a killed process would leave behind.
                stack.enter_context(_loading)
                scratch = stack.enter_context(TemporaryDirectory())
                merged, context = _merged(source)
                user, cluster = (_entry(merged, kind, context) for kind in ("user", "cluster"))
                _prepare(user)
                loader = config.kube_config.KubeConfigLoader(
                    merged, config_base_path=None, temp_file_path=scratch
                )
                loader.load_and_set(settings)
            tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
            if settings.cert_file:
                tls.load_cert_chain(settings.cert_file, settings.key_file)
        token = settings.api_key.get("BearerToken") or settings.api_key.get("authorization")
        if not (token or settings.cert_file) and (user.get("exec") or user.get("auth-provider")):
            # The loader only logs this, and would go on as nobody.
            raise ValueError("its exec plugin or auth-provider gave no credentials: try kubectl, or log in")
        if not settings.host.startswith(("https://", "http://")):
            raise ValueError("the server must start with https:// or http://")
        impersonation, proxy = _impersonation(user), _proxy(settings, cluster)
    except Exception as error:  # the loader lets out whatever a malformed file leads to
        raise _unusable(source, error) from error
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # older cluster CAs lack key identifiers
    if not settings.verify_ssl:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    return Credentials(
        server=settings.host,
        authorization=token.strip() if token else None,
        impersonation=impersonation,
        tls=tls,
        tls_server_name=settings.tls_server_name,
        proxy=proxy,
    )


def own_namespace(kubeconfig: Path | None) -> str:
    """The namespace that kubectl would use without --namespace."""
    source = "the service account" if _in_pod(kubeconfig) else _existing(kubeconfig)
    try:
        if _in_pod(kubeconfig):
            return _POD_NAMESPACE.read_text().strip()
        return str(_merged(source)[1].get("namespace") or "default")
    except Exception as error:
        raise _unusable(source, error) from error


def _unusable(source: str, error: Exception) -> CredentialsError:
    # A YAML error quotes the line, which may hold a token.
    return CredentialsError(
        f"cannot load credentials from {source}: {getattr(error, 'problem', None) or error}"
    )


def _in_pod(kubeconfig: Path | None) -> bool:
    return kubeconfig is None and not os.getenv("KUBECONFIG") and "KUBERNETES_SERVICE_HOST" in os.environ


def _merged(paths: str) -> tuple[Any, _Entry]:
    """All the files as one, and its context. kubectl takes the first file's, and the loader the last's."""
    from kubernetes.config.kube_config import KubeConfigMerger

    merger = KubeConfigMerger(paths)
    names = [name for file in merger.config_files.values() if (name := file.get("current-context"))]
    if not names:
        raise ValueError("it has no current-context: choose one with kubectl config use-context")
    merger.config.value["current-context"] = names[0]
    return merger.config, merger.config["contexts"].get_with_name(names[0])["context"].value


def _entry(merged: Any, kind: str, context: _Entry) -> _Entry:
    if not context.get(kind):
        return {}
    named = merged[f"{kind}s"].get_with_name(context[kind], safe=True)
    if named is None:
        raise ValueError(f"its context names the {kind} {context[kind]!r}, which it does not have")
    return named.value.get(kind) or {}


def _prepare(user: _Entry) -> None:
    """Makes the loader choose as kubectl does."""
    if user.get("tokenFile"):
        user.pop("token", None)
    if (provider := user.get("auth-provider")) and provider.get("name") not in ("oidc", "gcp"):
        raise ValueError(f"the auth-provider {provider.get('name')!r} is not supported: use an exec plugin")


def _impersonation(user: _Entry) -> tuple[tuple[str, str], ...]:
    lists = {"Group": user.get("as-groups") or []}
    lists |= {f"Extra-{quote(key, safe='')}": v for key, v in (user.get("as-user-extra") or {}).items()}
    if not all(isinstance(values, list) for values in lists.values()):
        raise ValueError("as-groups, and each key of as-user-extra, takes a list")
    pairs = [(name, user[key]) for name, key in (("User", "as"), ("Uid", "as-uid")) if user.get(key)]
    pairs += [(name, value) for name, values in lists.items() for value in values]
    if pairs and not user.get("as"):
        raise ValueError("as-uid, as-groups and as-user-extra need a user in `as`")
    if not all(str(value).isprintable() for _, value in pairs):
        raise ValueError("a name to impersonate must be one line")
    return tuple((f"Impersonate-{name}", str(value)) for name, value in pairs)


def _proxy(settings: Any, cluster: _Entry) -> str | None:
    """NO_PROXY applies to the environment's proxy, and not to a cluster's own proxy-url."""
    from kubernetes.client.rest import should_bypass_proxies

    proxy: str | None = settings.proxy
    if not proxy or (
        not cluster.get("proxy-url") and should_bypass_proxies(settings.host, settings.no_proxy or "")
    ):
        return None
    if proxy.lower().startswith("socks"):
        raise ValueError("a SOCKS proxy is not supported: use an HTTP one, or go through kubectl proxy")
    return proxy if "://" in proxy else f"http://{proxy}"


def _existing(kubeconfig: Path | None) -> str:
    named = str(kubeconfig or os.getenv("KUBECONFIG") or "~/.kube/config")
    found = [path for part in named.split(os.pathsep) if (path := Path(part).expanduser()).is_file()]
    if not found:
        raise CredentialsError(f"there is no kubeconfig at {named}: name one with --kubeconfig")
    for path in found:
        if path.stat().st_size > MAX_KUBECONFIG_BYTES:
            raise CredentialsError(f"{path} is over the limit of {MAX_KUBECONFIG_BYTES // 2**20} MiB")
    return os.pathsep.join(map(str, found))
