"""The journey of agents.go, for Locust. A user keeps its connection from one journey to the next."""

import json
import time
from typing import Any

from locust import FastHttpUser, task

HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "locust", "version": "1"}}


class Agent(FastHttpUser):
    def ask(self, headers: dict[str, str], number: int, method: str, params: dict[str, Any], text: str = "") -> str:
        """Sends a request, checks its reply, and returns the session's id."""
        body = json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
        with self.client.post("", data=body, headers=headers, name=method, catch_response=True) as response:
            reply = response.json()
            if reply["id"] != number or reply["result"].get("isError") or text and text not in reply["result"]["content"][0]["text"]:
                response.failure("not the expected reply")
            return str((response.headers or {})["Mcp-Session-Id"])

    @task
    def journey(self) -> None:
        session = self.ask(dict(HEADERS), 0, "initialize", HELLO)
        headers = HEADERS | {"Mcp-Session-Id": session, "Mcp-Protocol-Version": "2025-11-25"}
        self.client.post("", data='{"jsonrpc":"2.0","method":"notifications/initialized"}', headers=headers, name="initialized")
        self.ask(headers, 1, "tools/list", {})
        for number in range(2, 7):
            self.ask(headers, number, "tools/call", {"name": "echo", "arguments": {"message": "hello"}}, "hello")
            time.sleep(1)
        self.client.delete("", headers=headers, name="delete")
