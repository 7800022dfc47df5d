// An OpenID Connect provider: node provider.cjs PORT APP_URL. Its development pages accept any name and password.
const { Provider } = require("oidc-provider");

const [port, app] = process.argv.slice(2);
const client_secret = process.env.CLIENT_SECRET;
const seconds = Number(process.env.TOKEN_SECONDS || 600);

new Provider(`http://127.0.0.1:${port}`, {
  clients: [
    { client_id: "notes", client_secret, redirect_uris: [`${app}/callback`], grant_types: ["authorization_code", "refresh_token"] },
    { client_id: "robot", client_secret, redirect_uris: [], response_types: [], grant_types: ["client_credentials"] },
  ],
  pkce: { required: () => true },
  issueRefreshToken: () => true,
  rotateRefreshToken: true,
  ttl: { AccessToken: seconds, ClientCredentials: seconds },
  clockTolerance: 0,
  features: {
    clientCredentials: { enabled: true },
    introspection: { enabled: true, allowedPolicy: () => true },
    revocation: { enabled: true },
  },
}).listen(port, "127.0.0.1");
