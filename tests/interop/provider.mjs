// Runs oidc-provider on loopback, for the partywall at the URL given, and prints its own URL.
// Any name signs in. Each line of input is an order: "down", "up" or "refuse".

import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const load = createRequire(`${process.env.NODE_MODULES}/`);
const { default: Provider } = await import(load.resolve("oidc-provider"));

const [partywall, tokenSeconds] = process.argv.slice(2);
const GROUPS = { alice: ["finance"], olga: ["ops"] };
/** What partywall allows for an issuer's clock. A token is dated back by it, so that it ends on time. */
const LEEWAY_SECONDS = 60;

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
let order = "up";

const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const provider = new Provider(issuer, {
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  clients: [
    {
      client_id: "console",
      client_secret: "secret-of-the-console",
      redirect_uris: [`${partywall}/sign-in/callback`],
      grant_types: ["authorization_code", "refresh_token"],
    },
    {
      client_id: "cli",
      application_type: "native",
      token_endpoint_auth_method: "none",
      redirect_uris: ["http://127.0.0.1/callback"],
      grant_types: [
        "authorization_code",
        "refresh_token",
        "urn:ietf:params:oauth:grant-type:device_code",
      ],
    },
  ],
  features: {
    deviceFlow: { enabled: true },
    resourceIndicators: {
      defaultResource: () => "urn:partywall",
      useGrantedResource: () => true,
      getResourceServerInfo: () => ({
        scope: "agents",
        audience: "partywall",
        accessTokenFormat: "jwt",
        accessTokenTTL: Number(tokenSeconds),
      }),
    },
  },
  pkce: { required: () => true },
  findAccount: (/** @type {object} */ _, /** @type {string} */ sub) =>
    order === "refuse" ? undefined : { accountId: sub, claims: () => ({ sub }) },
  issueRefreshToken: () => true,
  // A refresh token that is used twice ends the whole sign-in.
  rotateRefreshToken: true,
  formats: {
    customizers: {
      jwt: (/** @type {object} */ _, /** @type {object} */ __, /** @type {any} */ { payload }) => {
        payload.groups = GROUPS[payload.sub] ?? [];
        payload.exp -= LEEWAY_SECONDS;
      },
    },
  },
});
const answer = provider.callback();
server.on("request", (request, response) =>
  order === "down" ? response.writeHead(503).end() : answer(request, response),
);
console.log(`ready ${issuer}`);

for await (const line of createInterface({ input: process.stdin })) {
  order = line;
  console.log(`ready ${line}`);
}
server.close();
