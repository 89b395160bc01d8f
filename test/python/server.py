"""One server, on the library that the argument names. It prints its URL, and each tool that it runs."""

import socket
import sys

import uvicorn

if sys.argv[1] == "fastmcp":
    from fastmcp import Context, FastMCP

    server = FastMCP("cases")
    make_app = server.http_app
else:
    from mcp.server.fastmcp import Context, FastMCP

    server = FastMCP("cases")
    make_app = server.streamable_http_app

READ_ONLY = {"readOnlyHint": True}


@server.tool(annotations=READ_ONLY)
async def add(a: int, b: int, context: Context) -> int:
    """Adds two numbers."""
    print("ran add", flush=True)
    await context.report_progress(1, 2)
    return a + b


@server.tool(annotations=READ_ONLY)
def broken() -> str:
    """Always fails."""
    print("ran broken", flush=True)
    raise ValueError("no such case")


@server.tool()
def delete_case(id: str) -> str:
    """Deletes a case."""
    print("ran delete_case", flush=True)
    return id


@server.resource("case://{id}")
def case(id: str) -> str:
    return f"case {id}"


@server.prompt()
def triage(id: str) -> str:
    return f"Triage {id} ☂"


listener = socket.create_server(("127.0.0.1", 0))
print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
uvicorn.Server(uvicorn.Config(make_app(), log_level="warning")).run([listener])
