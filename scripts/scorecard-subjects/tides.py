"""A server that wraps an API as each library's guide would have it: python tides.py httpx|requests"""

import sys

import httpx
import requests
from mcp.server.fastmcp import FastMCP
from mcp.types import ToolAnnotations

API = "https://api.tides.example/tide"
server = FastMCP("tides")


async def with_httpx(harbour: str) -> str:
    async with httpx.AsyncClient() as client:
        reply = await client.get(API, params={"harbour": harbour})
        reply.raise_for_status()
        return str(reply.text)


def with_requests(harbour: str) -> str:
    reply = requests.get(API, params={"harbour": harbour})
    reply.raise_for_status()
    return str(reply.text)


server.add_tool(with_httpx if sys.argv[1] == "httpx" else with_requests, name="tide", annotations=ToolAnnotations(readOnlyHint=True))
server.run()
