"""What can go wrong in a call to the API server."""

import msgspec


class KubeError(Exception):
    """A call failed. The message says why, in words fit for a user."""


class CredentialsError(KubeError):
    """There is no usable kubeconfig or service account."""


class UnreachableError(KubeError):
    """No whole answer came. A write may or may not have been made."""


class ApiError(KubeError):
    """The API server refused the call."""

    retry_seconds = 0.0  # how long it asked us to wait

    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason


class ForbiddenError(ApiError):
    """403: RBAC or admission said no."""


class NotFoundError(ApiError):
    """404: no such object, or no such API."""


class ConflictError(ApiError):
    """409: the resourceVersion is stale, or the object already exists."""


class GoneError(ApiError):
    """410: the resourceVersion is too old to watch or to page from."""


class _Status(msgspec.Struct):
    code: int = 0
    reason: str = ""
    message: str = ""


_BY_STATUS = {403: ForbiddenError, 404: NotFoundError, 409: ConflictError, 410: GoneError}


def api_error(body: bytes, *, status: int = 500) -> ApiError:
    """The error for a Status object, or for whatever a proxy sent in its place."""
    try:
        found = msgspec.json.decode(body, type=_Status)
    except ValueError:
        found = _Status(message=body[:200].decode(errors="replace").strip())
    code = found.code or status
    return _BY_STATUS.get(code, ApiError)(code, found.reason, found.message or f"HTTP status {code}")
