"""An MCP server on the SDK that wants OAuth, and is its own authorization server. It agrees to every request."""

import secrets
import sys
import time

from mcp.server import MCPServer
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken

PORT = int(sys.argv[1])
URL = f"http://127.0.0.1:{PORT}"


class Provider:
    def __init__(self):
        known = OAuthClientInformationFull(
            client_id="known",
            redirect_uris=[f"http://localhost:{sys.argv[2]}/callback"],
            token_endpoint_auth_method="none",
        )
        self.clients, self.codes, self.access, self.refresh = {"known": known}, {}, {}, {}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code = secrets.token_hex()
        given = params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = AuthorizationCode(
            code=code, scopes=[], expires_at=time.time() + 300, client_id=client.client_id, **given
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.pop(refresh_token, None)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def exchange_authorization_code(self, client, authorization_code):
        access, refresh = f"made-up-{secrets.token_hex()}", secrets.token_hex()
        self.access[access] = AccessToken(token=access, client_id=client.client_id, scopes=[], resource=f"{URL}/mcp")
        self.refresh[refresh] = RefreshToken(token=refresh, client_id=client.client_id, scopes=[])
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        return await self.exchange_authorization_code(client, None)


provider = Provider()
registration = ClientRegistrationOptions(enabled=True)
auth = AuthSettings(issuer_url=URL, resource_server_url=f"{URL}/mcp", client_registration_options=registration)
server = MCPServer("guarded", auth_server_provider=provider, auth=auth)


@server.tool()
def expire() -> str:
    """End every access token, so that the next request needs a new one."""
    provider.access.clear()
    return "Expired."


server.run("streamable-http", host="127.0.0.1", port=PORT)
