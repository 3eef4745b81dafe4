"""The sandbox's failures."""

KIND_ADVICE = (
    "To try Plimsoll without the sandbox, make a cluster with kind (https://kind.sigs.k8s.io) "
    "and follow docs/operate/install.md."
)


class SandboxError(RuntimeError):
    """The sandbox cannot start or go on. The message says why."""
