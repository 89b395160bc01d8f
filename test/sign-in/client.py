"""Calls a tool twice, with nothing but the server's URL. The test is the browser, on stdout and stdin."""

import asyncio
import sys
from urllib.parse import parse_qs, urlparse

import httpx
from mcp import ClientSession
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import OAuthClientMetadata

url, redirect_uri = sys.argv[1:]


class Storage:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


async def show(address):
    print("visit", address, flush=True)


async def read_callback():
    query = parse_qs(urlparse(await asyncio.to_thread(input)).query)
    return query["code"][0], query["state"][0]


async def main():
    metadata = OAuthClientMetadata(client_name="Python", redirect_uris=[redirect_uri])
    auth = OAuthClientProvider(url, metadata, Storage(), show, read_callback)
    for turn in ("first", "second"):
        async with (
            httpx.AsyncClient(auth=auth, timeout=60) as http,
            streamable_http_client(url, http_client=http) as (read, write, _),
            ClientSession(read, write) as session,
        ):
            await session.initialize()
            result = await session.call_tool("echo", {"message": turn})
        print(result.content[0].text, flush=True)
        await asyncio.to_thread(input)


asyncio.run(main())
