// connect and call for the shim in examples/gateways/hosts, whose front scripts/scorecard puts after them.
// @ts-expect-error -- only the scorecard installs it
import { MCPAdapter } from "@langchain/mcp-adapters";

type Tool = { name: string; invoke(args: object, config: { signal: AbortSignal }): Promise<string> };
type Host = { tools: Tool[]; close(): Promise<void> };

export async function connect(upstream: string): Promise<Host> {
  const adapter = new MCPAdapter({ servers: { one: { url: upstream } } });
  return { tools: await adapter.listTools(), close: () => adapter.close() };
}

export async function call(host: Host, name: string, args: Record<string, unknown>, signal: AbortSignal): Promise<string> {
  const tool = host.tools.find((each) => each.name === `one_${name}`);
  if (!tool) throw new Error(`there is no tool ${name}`);
  return tool.invoke(args, { signal });
}
