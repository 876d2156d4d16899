"""Shrinks images on their way to a model, so that no number of them can spoil a request."""

import asyncio
import base64
import io
from dataclasses import replace

from treadle.events import Block
from treadle.model.provider import Request, has_image

MAX_SIDE = 2000  # pixels; Anthropic refuses more once a request holds over 20 images
MAX_BYTES = 400_000  # so that dozens fit in Bedrock's 20 MB, the lowest limit on a request
MAX_PIXELS = 100_000_000  # a larger image is left for the server to refuse
KEPT = 1000  # shrunk images in memory, which is more than a request can hold


class Shrinker:
    """Shrinks each image once, and always to the same bytes, since the cache and signed thinking depend on them."""

    def __init__(self) -> None:
        self._sources: dict[int, Block] = {}  # what changes in each, by the hash of the original

    async def fit(self, request: Request) -> Request:
        if not request.has_images:
            return request
        messages = [message | {"content": await self._blocks(message["content"])} for message in request.messages]
        return replace(request, messages=messages)

    async def _blocks(self, blocks: list[Block]) -> list[Block]:
        return [await self._block(block) if has_image(block) else block for block in blocks]

    async def _block(self, block: Block) -> Block:
        if block["type"] != "image":
            return block | {"content": await self._blocks(block["content"])}
        source = block["source"]
        if (key := hash(source["data"])) not in self._sources:
            if len(self._sources) >= KEPT:
                self._sources.clear()
            self._sources[key] = await asyncio.to_thread(shrink, source)
        return block | {"source": source | self._sources[key]}


def shrink(source: Block) -> Block:
    """The new fields of an image's source: none, if it is small enough or can't be read."""
    from PIL import Image, ImageOps

    try:
        data = base64.b64decode(source["data"])
        opened = Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP"))
        if (max(opened.size) <= MAX_SIDE and len(data) <= MAX_BYTES) or opened.width * opened.height > MAX_PIXELS:
            return {}
        image = ImageOps.exif_transpose(opened).convert("RGBA" if opened.has_transparency_data else "RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return {}
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    # PNG keeps a screenshot's text sharp, but makes a photograph large.
    tries = [("png", {"compress_level": 3}), *(("jpeg", {"quality": quality}) for quality in (85, 60, 35))]
    for kind, options in tries[1:] if opened.format == "JPEG" else tries:
        image.save(saved := io.BytesIO(), kind, **options)
        if saved.tell() <= MAX_BYTES:
            break
    return {"media_type": f"image/{kind}", "data": base64.b64encode(saved.getvalue()).decode()}
