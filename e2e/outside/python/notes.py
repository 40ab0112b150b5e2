"""A FastMCP server on loopback, at the port in the one argument. Its notes are in memory."""

import sys
from dataclasses import dataclass

from fastmcp import Context, FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.tools import ToolResult
from mcp_types import (
    ElicitRequest,
    ElicitRequestFormParams,
    ElicitResult,
    Icon,
    InputRequiredResult,
    ToolAnnotations,
)

server = FastMCP("notes")
notes: list[str] = []
READ = ToolAnnotations(read_only_hint=True)


@dataclass
class Note:
    number: int
    text: str


@server.tool
def add(text: str) -> Note:
    """Add a note."""
    notes.append(text)
    return Note(len(notes), text)


@server.tool(annotations=READ)
def count(text: str) -> int:
    """Count the notes that have this text."""
    return notes.count(text)


@server.tool(
    title="Measure a text",
    icons=[Icon(src="data:image/svg+xml,%3Csvg/%3E", mime_type="image/svg+xml")],
    meta={"com.example/team": "docs"},
    annotations=READ,
)
def measure(text: str) -> ToolResult:
    """Give the length of a text."""
    if not text:
        raise ToolError("There is no text to measure.")
    return ToolResult(structured_content={"length": len(text)}, meta={"com.example/unit": "rune"})


@server.tool
def sign(text: str, ctx: Context) -> Note | InputRequiredResult:
    """Ask the user for a name, and add a note with that signature."""
    answer = (ctx.input_responses or {}).get("signer")
    if isinstance(answer, ElicitResult) and answer.content:
        return add(f"{ctx.request_state}, by {answer.content['name']}")
    form = ElicitRequestFormParams(
        message="Who signs?",
        requested_schema={"type": "object", "properties": {"name": {"type": "string"}}},
    )
    return InputRequiredResult(
        input_requests={"signer": ElicitRequest(params=form)}, request_state=text
    )


@server.prompt
def summarize(topic: str) -> str:
    """Ask for a summary."""
    return f"Summarize my notes on {topic}."


@server.resource("notes://about")
def about() -> str:
    """What this server is."""
    return "Notes, kept in memory."


@server.resource("notes://topics/{topic}")
def topic(topic: str) -> str:
    """The heading of a topic."""
    return f"Notes on {topic}"


# The banner would look for a newer FastMCP on the internet.
server.run("http", host="127.0.0.1", port=int(sys.argv[1]), show_banner=False)
