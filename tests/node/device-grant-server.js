// oidc-provider as a tenant's login: the device grant, with DPoP and nonces required.
// It prints its address. /decide stands for the person in the browser, and /issued lists live tokens.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
const clientId = "obsigen-runtime";

const provider = new Provider(issuer, {
  clients: [
    {
      client_id: clientId,
      token_endpoint_auth_method: "none",
      grant_types: ["urn:ietf:params:oauth:grant-type:device_code", "refresh_token"],
      response_types: [],
      dpop_bound_access_tokens: true,
    },
  ],
  scopes: ["openid", "offline_access", "device"],
  issueRefreshToken: () => true,
  expiresWithSession: () => false,
  findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
  features: {
    deviceFlow: { enabled: true },
    revocation: { enabled: true },
    dPoP: { enabled: true, nonceSecret: randomBytes(32), requireNonce: () => true },
  },
});

const issued = [];
provider.on("access_token.saved", (token) => issued.push(token.jti));

async function decide(query) {
  const code = await provider.DeviceCode.findByUserCode(query.get("code").replace("-", ""));
  if (query.get("answer") === "approve") {
    const grant = new provider.Grant({ accountId: "staff", clientId });
    grant.addOIDCScope("device");
    Object.assign(code, { accountId: "staff", scope: "device", grantId: await grant.save() });
  } else {
    code.error = "access_denied";
  }
  await code.save();
  return {};
}

async function liveTokens() {
  const tokens = await Promise.all(issued.map((id) => provider.AccessToken.find(id)));
  return tokens.filter(Boolean).map((token) => ({ token: token.jti, thumbprint: token.jkt }));
}

const ours = { "/decide": decide, "/issued": liveTokens };
const theirs = provider.callback();
server.on("request", async (request, response) => {
  const url = new URL(request.url, issuer);
  const route = ours[url.pathname];
  return route ? response.end(JSON.stringify(await route(url.searchParams))) : theirs(request, response);
});
console.log(issuer);
