"""The URL paths of collections."""


def in_namespace(collection: str, namespace: str | None) -> str:
    """One namespace's part of a path such as `/api/v1/pods`, or all of it for None."""
    group, _, plural = collection.rpartition("/")
    return f"{group}/namespaces/{namespace}/{plural}" if namespace else collection
