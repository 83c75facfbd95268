// An OAuth2 server on oidc-provider. Its arguments are its port and the redirect URI of its one client.
const { pathToFileURL } = require("node:url");

const [port, redirectUri] = process.argv.slice(2);

import(pathToFileURL(require.resolve("oidc-provider"))).then(({ default: Provider }) => {
  const client = {
    client_id: "pollwright",
    client_secret: "the-client-secret",
    grant_types: ["authorization_code", "refresh_token", "client_credentials"],
    redirect_uris: [redirectUri],
  };
  const provider = new Provider(`http://127.0.0.1:${port}`, {
    clients: [client],
    rotateRefreshToken: true,
    features: {
      clientCredentials: { enabled: true },
      introspection: { enabled: true },
      revocation: { enabled: true },
      resourceIndicators: { getResourceServerInfo: (context, audience) => ({ audience, scope: "orders" }) },
    },
  });
  provider.listen(Number(port), "127.0.0.1");
});
