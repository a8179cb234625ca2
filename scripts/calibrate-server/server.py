"""An MCP server on stdio whose cost is known, for scripts/calibrate. It needs only Python."""

import argparse
import json
import sys


def compute(steps: int) -> int:
    state = 1
    for _ in range(steps):
        state = (state * 1103515245 + 12345) & 0xFFFFFFFF
    return state


def answer(method: str, steps: int) -> dict[str, object]:
    if method == "tools/call":
        return {"result": {"content": [{"type": "text", "text": str(compute(steps))}]}}
    if method == "tools/list":
        tool = {"name": "a", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
        return {"result": {"tools": [tool]}}
    if method == "initialize":
        server = {"name": "calibrate-server", "version": "1"}
        return {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": server}}
    return {"error": {"code": -32601, "message": "no such method"}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=int, default=0, help="the steps that each call computes")
    steps: int = parser.parse_args().work
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer(request["method"], steps)}), flush=True)


if __name__ == "__main__":
    main()
