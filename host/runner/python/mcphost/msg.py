"""Messages between the tenant and others."""

from __future__ import annotations

from mcphost._operation import Error, given, perform

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any


class MsgError(Error):
    pass


def send(to: str | Sequence[str], body: str | dict[str, object], thread: str | None = None) -> Any:
    """Send a text, or an object as the message's data."""
    content = {"body": "See data.", "data": body} if isinstance(body, dict) else {"body": body}
    recipients = [to] if isinstance(to, str) else to
    return perform(MsgError, "msg.send", to=recipients, **content, **given(thread_id=thread))


def inbox(limit: int | None = None, cursor: str | None = None) -> Any:
    return perform(MsgError, "msg.inbox", **given(limit=limit, cursor=cursor))


def ack(message_ids: Sequence[str]) -> Any:
    return perform(MsgError, "msg.ack", message_ids=message_ids)
