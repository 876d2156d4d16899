"""The write_file tool."""

from treadle_tools.builtin.revise import revise
from treadle_tools.context import Context
from treadle_tools.files.document import Document
from treadle_tools.output import Output
from treadle_tools.text import replace_surrogates
from treadle_tools.tool import tool


@tool(kind="edit")
async def write_file(context: Context, path: str, content: str) -> Output:
    """Create a file, or replace one that you have read in full. If the content depends on another file, read that first
    and wait for the result.
    """
    content = replace_surrogates(content)

    def transform(before: bytes | None) -> bytes:
        document = Document(before or b"")
        document.accept(content)
        return document.encode_exactly(content) if "\r\n" in content else document.encode(content)

    return await revise(context, "write_file", path, transform, intent=content)
