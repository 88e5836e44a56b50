// An MCP server made with the official SDK and guarded by oidc-provider, both on loopback. It prints its URL.
// Any name signs in. A refresh token that is used twice ends its grant. `/issued` lists every token.

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";

const load = createRequire(`${process.env.NODE_MODULES}/`);
const { default: Provider } = await import(load.resolve("oidc-provider"));
const sdk = (/** @type {string} */ path) => load(`@modelcontextprotocol/sdk/server/${path}.js`);

const TOKEN_SECONDS = 4;

async function listen() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  return { server, url: `http://127.0.0.1:${server.address().port}` };
}
const [issuer, tools] = [await listen(), await listen()];

const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const provider = new Provider(issuer.url, {
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  scopes: ["openid", "offline_access", "notes"],
  clockTolerance: 0,
  features: {
    registration: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo: () => ({ scope: "notes", accessTokenTTL: TOKEN_SECONDS }),
    },
  },
  pkce: { required: () => true },
  findAccount: (/** @type {object} */ _, /** @type {string} */ sub) => ({
    accountId: sub,
    claims: () => ({ sub }),
  }),
  rotateRefreshToken: true,
});
issuer.server.on("request", provider.callback());
const issued = { access: [], refresh: [] };
provider.on("access_token.saved", ({ jti }) => issued.access.push(jti));
provider.on("refresh_token.saved", ({ jti }) => issued.refresh.push(jti));

function notes() {
  const server = new (sdk("mcp").McpServer)({ name: "notes", version: "1" });
  const text = (/** @type {string} */ text) => ({ content: [{ type: "text", text }] });
  server.registerTool("whoami", {}, ({ authInfo }) =>
    text(`${authInfo.extra.sub} with ${authInfo.token}`),
  );
  server.registerTool("book", {}, async ({ requestId }) => {
    const properties = {
      seats: { type: "integer" },
      side: { type: "string", enum: ["aisle", "window"] },
    };
    const question = {
      message: "Which seats?",
      requestedSchema: { type: "object", properties, required: ["seats"] },
    };
    return text(
      JSON.stringify(await server.server.elicitInput(question, { relatedRequestId: requestId })),
    );
  });
  server.registerTool("pay", {}, () => {
    const link = { mode: "url", message: "Add a card", url: tools.url, elicitationId: "1" };
    throw new (load("@modelcontextprotocol/sdk/types.js").UrlElicitationRequiredError)([link]);
  });
  return server;
}

const [resource, metadata] = [`${tools.url}/mcp`, "/.well-known/oauth-protected-resource/mcp"];
const verifier = {
  async verifyAccessToken(/** @type {string} */ token) {
    const found = await provider.AccessToken.find(token);
    if (found?.aud !== resource)
      throw new (sdk("auth/errors").InvalidTokenError)("It is not valid");
    return {
      token,
      scopes: [...found.scopes],
      expiresAt: found.exp,
      extra: { sub: found.accountId },
    };
  },
};
const guard = { verifier, requiredScopes: ["notes"], resourceMetadataUrl: tools.url + metadata };
const [app, sessions] = [sdk("express").createMcpExpressApp(), new Map()];
app.get(metadata, (_, answer) =>
  answer.json({ resource, authorization_servers: [issuer.url], scopes_supported: ["notes"] }),
);
app.get("/issued", (_, answer) => answer.json(issued));
app.all(
  "/mcp",
  sdk("auth/middleware/bearerAuth").requireBearerAuth(guard),
  async (request, answer) => {
    let transport = sessions.get(request.headers["mcp-session-id"]);
    if (!transport) {
      transport = new (sdk("streamableHttp").StreamableHTTPServerTransport)({
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (/** @type {string} */ id) => sessions.set(id, transport),
      });
      await notes().connect(transport);
    }
    await transport.handleRequest(request, answer, request.body);
  },
);
tools.server.on("request", app);
console.log(`ready ${tools.url}`);
