"""Uses a server with the library that the first argument names, and prints what it saw as JSON."""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager

import httpx

library, url = sys.argv[1:]
headers = {"Authorization": f"Bearer {os.environ['TOKEN']}"}


@asynccontextmanager
async def connect():
    """Gives the session, and the library's own way to call a tool."""
    if library == "fastmcp":
        from fastmcp import Client
        from fastmcp.client.transports import StreamableHttpTransport

        async with Client(StreamableHttpTransport(url, headers=headers)) as client:
            yield client.session, lambda name, args, progress: client.call_tool_mcp(name, args, progress)
    else:
        from mcp import ClientSession
        from mcp.client.streamable_http import streamable_http_client

        async with (
            httpx.AsyncClient(headers=headers, timeout=60) as http,
            streamable_http_client(url, http_client=http) as (read, write, _),
            ClientSession(read, write) as session,
        ):
            await session.initialize()
            yield session, lambda name, args, progress: session.call_tool(name, args, None, progress)


async def use_server(seen):
    async def on_progress(progress, total, _message):
        seen["progress"] = [progress, total]

    async with connect() as (session, call_tool):

        async def call(name, **args):
            result = await call_tool(name, args, on_progress)
            return {"isError": result.isError, "text": result.content[0].text}

        seen["tools"] = [tool.name for tool in (await session.list_tools()).tools]
        seen["allowed"] = await call("add", a=2**53, b=1)
        seen["failed"] = await call("broken")
        seen["resource"] = (await session.read_resource("case://7")).contents[0].text
        seen["prompt"] = (await session.get_prompt("triage", {"id": "7"})).messages[0].content.text
        # Whichever kinds of call the budget counts, it is spent before the last of these.
        for _ in range(3):
            seen["overBudget"] = await call("broken")
        await session.send_ping()
        seen["hidden"] = await call("delete_case", id="7")


seen = {}
try:
    asyncio.run(use_server(seen))
except* httpx.HTTPStatusError as errors:
    # The SDK ends the whole connection at an HTTP error.
    seen["endedBy"] = errors.exceptions[0].response.status_code
print(json.dumps(seen))
