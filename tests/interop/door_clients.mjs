// Drives the two doors of the server at the URL given with the official JavaScript clients, as the holder of the
// token given, and prints what came back.

import { createRequire } from "node:module";

const load = createRequire(`${process.env.NODE_MODULES}/`);
const { OpenAI } = load("openai");
const { Client } = load("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = load(
  "@modelcontextprotocol/sdk/client/streamableHttp.js",
);
const { ElicitRequestSchema } = load("@modelcontextprotocol/sdk/types.js");

const [url, token] = process.argv.slice(2);
const heard = { asked: [] };

const openai = new OpenAI({ baseURL: `${url}/v1`, apiKey: token });
const saying = (/** @type {string} */ content) => ({
  model: "assistant",
  messages: [{ role: "user", content }],
});
heard.models = (await openai.models.list()).data.map(({ id }) => id);
heard.streamed = await openai.chat.completions.stream(saying("hello")).finalContent();
heard.failed = await openai.chat.completions
  .create(saying("explode"))
  .catch(({ status }) => status);

const host = new Client({ name: "host", version: "1" }, { capabilities: { elicitation: {} } });
host.setRequestHandler(ElicitRequestSchema, ({ params }) => {
  heard.asked.push(params.message);
  return { action: "accept", content: { approve: heard.asked.length === 1 } };
});
const requestInit = { headers: { authorization: `Bearer ${token}` } };
await host.connect(new StreamableHTTPClientTransport(new URL(`${url}/mcp`), { requestInit }));
heard.tools = (await host.listTools()).tools.map(({ name }) => name);
const write = {
  name: "clerk",
  arguments: { message: 'write_file {"path": "a.txt", "content": "a"}' },
};
heard.results = [await host.callTool(write), await host.callTool(write)].map(
  (it) => it.structuredContent,
);

const stop = new AbortController();
const options = { signal: stop.signal, onprogress: () => stop.abort() };
await host
  .callTool({ name: "assistant", arguments: { message: "slow" } }, undefined, options)
  .catch(() => {});
// The connection stays open, so that only the notification can have cancelled it.
console.log(JSON.stringify(heard));
process.stdin.resume().on("end", () => host.close());
