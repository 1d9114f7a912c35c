"""A kernel card as HTML. Raw HTML stays text, and nothing makes the reader's browser call elsewhere."""

import re
from collections.abc import Container
from urllib.parse import quote, unquote

from markdown_it import MarkdownIt
from markupsafe import Markup

_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(?:.*?\n)??---[ \t]*(?:\n|\Z)", re.DOTALL)


def render_card(text: str, files: Container[str], files_url: str) -> Markup:
    """Links and images that name one of the revision's `files` lead to it, under `files_url`."""
    markdown = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    blocks = markdown.parse(_FRONT_MATTER.sub("", text.replace("\r\n", "\n")))
    for token in (child for block in blocks for child in block.children or ()):
        if attribute := {"image": "src", "link_open": "href"}.get(token.type):
            path = unquote(str(token.attrs[attribute])).removeprefix("./")
            if path in files:
                token.attrs[attribute] = files_url + quote(path)
            elif token.type == "image":
                token.type = "text"  # Its description.
    return Markup(markdown.renderer.render(blocks, markdown.options, {}))
