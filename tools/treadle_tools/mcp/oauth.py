"""Signs in to a server with OAuth. The SDK runs the flow and renews the tokens; this says where they are kept."""

from pathlib import Path

from mcp.client.oauth import (
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    RegisteredClient,
    ServerSettings,
    UserAuth,
    authorize_in_browser,
)

from treadle_tools.mcp.config import Server
from treadle_tools.output import ToolError


def uses_oauth(server: Server) -> bool:
    return bool(server.url) and not any(name.lower() == "authorization" for name in server.headers)


async def stored_auth(server: Server, tokens: Path) -> UserAuth:
    """Sends the tokens that are in the folder `tokens`. Where there are none and the server wants some, it raises."""

    def auth(settings: ServerSettings) -> UserAuth:
        store = FileOAuthStore(tokens, encryption_key=None)  # a key would have to lie beside it
        return OAuthApp("Treadle", store=store, server_settings={url: settings}).auth(url, user_id="local")

    url, own = server.url or "", server.oauth
    client = None
    if own.id:
        issuer = (await auth(ServerSettings()).discover()).authorization_server.issuer
        client = RegisteredClient(issuer=issuer, client_id=own.id, client_secret=own.secret)
    redirect = f"http://localhost:{own.port}/callback" if own.port else None
    return auth(ServerSettings(client=client, redirect_uri=redirect, allow_fixed_redirect_uri=bool(redirect)))


async def sign(server: Server, tokens: Path, *, out: bool) -> None:
    """Signing in opens the browser, and waits for it to come back."""
    try:
        auth = await stored_auth(server, tokens)
        await (auth.delete_tokens() if out else authorize_in_browser(auth))
    except (OAuthError, ValueError) as error:
        raise ToolError(f"signing {'out' if out else 'in'} failed: {error}") from None
