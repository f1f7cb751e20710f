// A server on either version of the TypeScript SDK: `node typescript_server.mjs VERSION LEDGER [PORT]`.
// Each tool that pays adds a line to the ledger first. With a port, version 1 serves resumable streams over HTTP.
import { appendFileSync } from "node:fs";
import { createServer } from "node:http";
import { z } from "zod";

const [version, ledger, port] = process.argv.slice(2);
const sdk = (name) => import(`@modelcontextprotocol/${name}`);
const { McpServer } = await sdk(version === "1" ? "sdk/server/mcp.js" : "server");
const server = new McpServer({ name: "bank", version: "1" });

const text = (words) => [{ type: "text", text: words }];
const results = {
  good: () => ({ content: [], structuredContent: { cents: 5 } }),
  with_an_image: () => ({
    content: [...text('{"cents":5}'), { type: "image", data: "AP8=", mimeType: "image/png" }],
    structuredContent: { cents: 5 },
  }),
  wrong_structure: () => ({ content: [], structuredContent: { cents: "five" } }),
  no_structure: () => ({ content: text("Paid.") }),
  wrong_block: () => ({ content: text(5), structuredContent: { cents: 5 } }),
  bare_value: () => 5,
  nothing: () => undefined,
  timeout: async () => {
    const signal = AbortSignal.timeout(1);
    await new Promise((resolve) => signal.addEventListener("abort", resolve));
    signal.throwIfAborted();
  },
  death: () => new Promise(() => setTimeout(process.exit, 100)),
};

function tool(name, config, run) {
  server.registerTool(name, config, (args) => {
    if (args.result === "declined") throw new Error("The card was declined.");
    appendFileSync(ledger, "paid\n");
    return run(args);
  });
}

const choice = z.object({ result: z.string() });
tool("pay", { inputSchema: choice, outputSchema: z.object({ cents: z.number() }) }, ({ result }) => results[result]());
tool("pay_untyped", { inputSchema: choice }, ({ result }) => results[result]());
tool("invite", { inputSchema: z.object({ email: z.email(), host: z.hostname() }) }, () => ({ content: text("Sent.") }));
if (version === "1") {
  const config = { inputSchema: {}, execution: { taskSupport: "required" } };
  server.experimental.tasks.registerToolTask("audit", config, { createTask() {}, getTask() {}, getTaskResult() {} });
}

if (port) {
  const { StreamableHTTPServerTransport } = await sdk("sdk/server/streamableHttp.js");
  const { InMemoryEventStore } = await sdk("sdk/examples/shared/inMemoryEventStore.js");
  const options = { sessionIdGenerator: () => "one", eventStore: new InMemoryEventStore(), retryInterval: 10 };
  const transport = new StreamableHTTPServerTransport(options);
  await server.connect(transport);
  createServer((request, response) => transport.handleRequest(request, response)).listen(Number(port), "127.0.0.1");
} else {
  const { StdioServerTransport } = await sdk(version === "1" ? "sdk/server/stdio.js" : "server/stdio");
  await server.connect(new StdioServerTransport());
}
