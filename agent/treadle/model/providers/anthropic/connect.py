"""Makes the SDK's client for a provider. Importing this loads the SDK, which is slow."""

import os
from concurrent.futures import Future
from ssl import SSLContext
from typing import Any

import anthropic
import httpx2

from treadle.config.settings import ProviderName, Settings
from treadle.errors import UsageError
from treadle.model.providers.http import client_options

NO_CREDENTIALS = (
    "no credentials for the Anthropic API. Set ANTHROPIC_API_KEY (or ANTHROPIC_AUTH_TOKEN, or ANTHROPIC_PROFILE). "
    "With no key, try `treadle demo`, or point --base-url at a local server."
)
_EXTRA_MODULES = {"bedrock": "botocore", "vertex": "google.auth"}


def sdk_client(settings: Settings, tls: Future[SSLContext]) -> Any:
    """The providers' clients share no public base class, but all have `post` and `close`."""
    try:
        options = client_options(settings, anthropic.DefaultAsyncHttpxClient, tls)
        return _client(settings.provider, base_url=settings.base_url, open_telemetry=False, **options)
    except (anthropic.AnthropicError, httpx2.InvalidURL, ValueError, OSError) as error:
        raise UsageError(f"can't set up the {settings.provider} client: {error}") from None


def _client(provider: ProviderName, **options: Any) -> Any:
    if module := _EXTRA_MODULES.get(provider):
        try:
            __import__(module)
        except ImportError:
            raise UsageError(f"--provider {provider} needs Treadle installed with its `{provider}` extra") from None
    if provider == "bedrock":
        return anthropic.AsyncAnthropicBedrock(**options)
    if provider == "vertex":
        return anthropic.AsyncAnthropicVertex(access_token=os.environ.get("CLOUDSDK_AUTH_ACCESS_TOKEN"), **options)
    if provider == "foundry":
        return anthropic.AsyncAnthropicFoundry(**options)
    client = anthropic.AsyncAnthropic(**options)
    if client.api_key or client.auth_token or client.credentials:
        return client
    if options["base_url"] or "authorization" in map(str.lower, client.default_headers):
        return anthropic.AsyncAnthropic(api_key="none", **options)  # local servers want no key, but the SDK does
    raise UsageError(NO_CREDENTIALS)
