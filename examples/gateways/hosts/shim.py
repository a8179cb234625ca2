"""Lets mcpquake audit a Python agent host. Copy this file, fill in connect and call, and run:

    mcpquake audit -- python shim.py '{upstream_url}'

As it stands, it audits one session of the official SDK.
"""

import asyncio
import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any


@asynccontextmanager
async def connect(upstream: str) -> AsyncIterator[Any]:
    """Connect as your host does, yield its client, and then close it."""
    from mcp import ClientSession
    from mcp.client.streamable_http import streamable_http_client

    async with streamable_http_client(upstream) as (read, write, _), ClientSession(read, write) as session:
        await session.initialize()
        yield session


async def call(client: Any, name: str, arguments: dict[str, Any]) -> str:
    """Call the tool as your host does, and return the text of its result. Raise if it fails."""
    result = await client.call_tool(name, arguments)
    if result.isError:
        raise RuntimeError(result.content[0].text)
    return str(result.content[0].text)


# The rest is the front that mcpquake calls. It needs no change.

TOOLS = [{"name": "wait", "inputSchema": {"type": "object"}}]
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "shim", "version": "1"}}


async def answer(client: Any, method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method == "tools/call":
        try:
            text = await call(client, params["name"], params.get("arguments", {}))
        except Exception as error:  # noqa: BLE001 - whatever the host raises is its answer
            return {"error": {"code": -32603, "message": repr(error)}}
        return {"result": {"content": [{"type": "text", "text": text}]}}
    results: dict[str, object] = {"initialize": HELLO, "tools/list": {"tools": TOOLS}, "ping": {}}
    return {"result": results[method]} if method in results else {"error": {"code": -32601, "message": "Method not found"}}


async def serve(upstream: str) -> None:
    # Whatever the host prints must not be taken for a reply.
    replies, sys.stdout = sys.stdout, sys.stderr
    running: dict[object, asyncio.Task[None]] = {}

    async def reply(client: Any, request: dict[str, Any]) -> None:
        try:
            body = await answer(client, request["method"], request.get("params") or {})
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), file=replies, flush=True)
        finally:
            del running[request["id"]]

    requests = asyncio.StreamReader(limit=1 << 26)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(requests), sys.stdin)
    async with connect(upstream) as client:
        async for line in requests:
            message = json.loads(line)
            if "id" in message:
                running[message["id"]] = asyncio.create_task(reply(client, message))
            elif message["method"] == "notifications/cancelled" and (task := running.get(message["params"]["requestId"])):
                task.cancel()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python shim.py URL")
    asyncio.run(serve(sys.argv[1]))
