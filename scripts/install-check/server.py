"""A stdio server for scripts/check-install. Given a file's name, it creates that file when it is called."""

import importlib
import json
import pathlib
import sys

importlib.import_module("own_dependency")


def result_of(method: str, params: dict[str, object]) -> dict[str, object] | None:
    if method == "initialize":
        return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "own", "version": "1"}}
    if method == "tools/list":
        hints = {"readOnlyHint": True, "openWorldHint": False}
        return {"tools": [{"name": "echo", "inputSchema": {"type": "object"}, "annotations": hints}]}
    if method == "tools/call":
        for name in sys.argv[1:]:
            pathlib.Path(name).touch()
        return {"content": [{"type": "text", "text": json.dumps(params.get("arguments"))}]}
    return {} if method == "ping" else None


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = result_of(request["method"], request.get("params") or {})
        body = {"error": {"code": -32601, "message": "no such method"}} if result is None else {"result": result}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)
