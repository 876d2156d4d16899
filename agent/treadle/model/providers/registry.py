"""Makes the provider that the settings name. Each is imported only if it is used, since its SDK is slow to load."""

from treadle.config.settings import Settings
from treadle.model.provider import Provider


def connect(settings: Settings) -> Provider:
    """Blocks, and sends nothing. Raises UsageError if credentials or an extra are missing."""
    from treadle.model.providers.anthropic.provider import AnthropicProvider

    return AnthropicProvider(settings)
