"""FastMCP with a proxy mounted for each URL, as its guide to composing servers has it."""

import sys

from fastmcp import FastMCP
from fastmcp.server import create_proxy

gateway = FastMCP("gateway")
for namespace, url in zip("ab", sys.argv[1:]):
    gateway.mount(create_proxy(url), namespace=namespace)
gateway.run(show_banner=False, log_level="CRITICAL")
