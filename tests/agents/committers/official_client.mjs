// A committer on the official TypeScript client. It does what script.py describes.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const [entry, repo_path, message] = process.argv.slice(2);
const { url, headers } = JSON.parse(entry);
const client = new Client({ name: "committer", version: "1" });
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } }));
const { tools } = await client.listTools();

async function call(ending, args) {
  const { name } = tools.find((tool) => tool.name.endsWith(ending));
  const result = await client.callTool({ name, arguments: args }, { onprogress: (note) => console.log(note.message) });
  console.log(result.content[0].text);
  return result.content[0].text;
}

await call("git_status", { repo_path });
while ((await call("git_commit", { repo_path, message })).includes("pending"));
await client.close();
