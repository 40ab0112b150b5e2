"""What a tool's code can do in its owner's tenant. Any thread may use it."""

from __future__ import annotations

from mcphost import docs, msg, state, table
from mcphost._operation import Error, given, perform

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__all__ = [
    "CallError",
    "Error",
    "call",
    "caller",
    "docs",
    "msg",
    "owner",
    "progress",
    "state",
    "table",
]

# The namespaces of the tenant who calls, or None at a tool's URL, and of the tool's owner.
caller: str | None = None
owner = ""


class CallError(Error):
    pass


def call(name: str, args: dict[str, object] | None = None, timeout_s: float | None = None) -> Any:
    """Call another of the tenant's tools, and return its result."""
    return perform(CallError, "call", name=name, args=args or {}, **given(timeout_s=timeout_s))


def progress(pct: float | None = None, msg: str | None = None) -> None:
    """Say how far a background run has got. In any other call, it does nothing."""
    perform(Error, "progress", **given(pct=pct, msg=msg))
