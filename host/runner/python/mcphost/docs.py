"""The tenant's documents."""

from __future__ import annotations

from mcphost._operation import Error, given, perform

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class DocsError(Error):
    pass


def get(id: str | None = None, name: str | None = None) -> Any:
    return perform(DocsError, "docs.get", text=True, **given(id=id, name=name))["content"]


def search(query: str, k: int | None = None, filter: dict[str, str] | None = None) -> Any:
    return perform(DocsError, "docs.search", query=query, **given(k=k, filter=filter))
