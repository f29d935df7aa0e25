// Works one turn with the official TypeScript client, and prints what it saw as JSON.
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

async function main(url, key) {
  const client = new Client({ name: "tests", version: "1" });
  const requestInit = { headers: { Authorization: `Bearer ${key}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
  const call = async (name, input) => (await client.callTool({ name, arguments: input })).structuredContent;
  // Listing first makes the client check each result against its tool's output schema.
  const { tools } = await client.listTools();
  const seen = {
    tools: tools.map((tool) => tool.name),
    written: await call("write_file", { path: "S/note.txt", content: "from TypeScript\n" }),
    ran: await call("run_command", { folder: "S", command: "cat note.txt" }),
    outside: await call("read_file", { path: "/etc/hostname" }),
    ended: await call("end_turn", {}),
    offline: await (async () => {
      console.log("ready");
      await new Promise((resolve) => process.stdin.on("end", resolve).resume());
      return call("read_file", { path: "S/note.txt" });
    })(),
  };
  console.log(JSON.stringify(seen));
  await client.close();
}

main(...process.argv.slice(2));
