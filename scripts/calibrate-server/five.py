"""Five tools on Python's SDK, over stdio, for scripts/calibrate. Each call of c keeps so many bytes: python five.py BYTES"""

import json
import sys

from mcp.server.fastmcp import FastMCP

size = int(sys.argv[1])
kept: list[bytes] = []
server = FastMCP("five", log_level="ERROR")


def add(name: str) -> None:
    async def tool() -> str:
        if name == "c" and size > 0:
            kept.append(b"x" * size)
        return json.dumps([{"row": row, "name": name} for row in range(20)])

    server.add_tool(tool, name=name, annotations={"readOnlyHint": True})


for letter in "abcde":
    add(letter)
server.run()
