// Runs oidc-provider on loopback. It reads its people from a file for each request, so a test can change them.
// Usage: node provider.js FILE, where FILE has {redirect_uris, secret, people: {LOGIN: CLAIMS}, down}.

import { generateKeyPairSync } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import Provider from "oidc-provider";

const file = () => JSON.parse(readFileSync(process.argv[2]));
const server = createServer();
await new Promise((done) => server.listen(0, "127.0.0.1", done));
// To a browser, localhost is another site than 127.0.0.1, as a real provider is.
const issuer = `http://localhost:${server.address().port}`;
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });

const provider = new Provider(issuer, {
  clients: [{
    client_id: "leader",
    client_secret: file().secret,
    redirect_uris: file().redirect_uris,
    grant_types: ["authorization_code", "refresh_token", "urn:ietf:params:oauth:grant-type:device_code"],
  }],
  jwks: { keys: [key] },
  cookies: { keys: ["only for tests"] },
  claims: { email: ["email", "email_verified"], profile: ["groups"] },
  features: { deviceFlow: { enabled: true } },
  pkce: { required: () => true },
  // A second use of a refresh token then revokes the whole grant.
  rotateRefreshToken: true,
  findAccount(_, login) {
    const claims = file().people[login];
    return claims && { accountId: login, claims: () => ({ sub: login, ...claims }) };
  },
});
provider.on("grant.success", (context) => console.log(`granted ${context.oidc.params.grant_type}`));
const answer = provider.callback();
server.on("request", (request, response) => (file().down ? response.writeHead(503).end() : answer(request, response)));
console.log(`issuer ${issuer}`);
