"""An MCP server on stdio whose cost is known, for scripts/calibrate. It needs only Python."""

import argparse
import json
import sys


def compute(steps: int) -> int:
    state = 1
    for _ in range(steps):
        state = (state * 1103515245 + 12345) & 0xFFFFFFFF
    return state


def rank(steps: int) -> int:
    state = 2
    for _ in range(steps):
        state = (state * 1103515245 + 12345) & 0xFFFFFFFF
    return state


def answer(method: str, steps: int, ranking: int) -> dict[str, object]:
    if method == "tools/call":
        return {"result": {"content": [{"type": "text", "text": str(compute(steps) ^ rank(ranking))}]}}
    if method == "tools/list":
        hints = {"readOnlyHint": True, "openWorldHint": False}
        tool = {"name": "a", "inputSchema": {"type": "object"}, "annotations": hints}
        return {"result": {"tools": [tool]}}
    if method == "initialize":
        server = {"name": "calibrate-server", "version": "1"}
        return {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": server}}
    return {"error": {"code": -32601, "message": "no such method"}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=int, default=0, help="the steps that each call computes")
    parser.add_argument("--rank", type=int, default=0, help="the steps that it computes besides, in another function")
    args = parser.parse_args()
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            reply = answer(request["method"], args.work, args.rank)
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


if __name__ == "__main__":
    main()
