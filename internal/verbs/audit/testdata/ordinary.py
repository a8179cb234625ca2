"""A server as its library's guide would have it: python ordinary.py mcp|fastmcp stdio|stateful|stateless

Over HTTP it listens on the loopback port in PORT.
"""

import asyncio
import os
import sys

library, mode = sys.argv[1:3]
transport = "stdio" if mode == "stdio" else "streamable-http"
settings = {"host": "127.0.0.1", "port": int(os.environ.get("PORT", "0")), "stateless_http": mode == "stateless", "log_level": "WARNING"}


async def find_order(order: str) -> str:
    await asyncio.sleep(0.3)
    return order


if library == "mcp":
    from mcp.server.fastmcp import FastMCP

    server = FastMCP("mcp", **settings)
    settings = {}
else:
    os.environ["FASTMCP_CHECK_FOR_UPDATES"] = "off"
    from fastmcp import FastMCP

    server = FastMCP("fastmcp")
    settings = {"show_banner": False} | ({} if mode == "stdio" else settings)

server.tool(annotations={"readOnlyHint": True})(find_order)
server.run(transport, **settings)
