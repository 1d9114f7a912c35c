"""A kernel card's Markdown: its front matter, the files that it links to, and its example."""

import json
import posixpath
import re
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

FRONT_MATTER = re.compile(r"\s*---[ \t\r]*\n(.*?\n)??(---)[ \t\r]*(?:\n|\Z)", re.DOTALL)
_HTML_ADDRESS = re.compile(r"""\b(?:src|srcset|href)\s*=\s*["']([^"']+)""")
_PIN = re.compile(r"""\s*,\s*(?:version\s*=\s*\d+|revision\s*=\s*["'][^"']*["'])""")


def split_front_matter(card: str) -> tuple[str | None, str]:
    """The YAML, or None if there is none, and the rest."""
    card = card.replace("\r\n", "\n")
    match = FRONT_MATTER.match(card)
    return (match[1] or "", card[match.end() :]) if match else (None, card)


def as_text(text: str) -> str:
    """An author's words stay words: no markup, link or HTML."""
    escaped = re.sub(r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
    # At the start of a line, these would begin a list or a rule.
    return re.sub(r"^(\d*)([-+.)])(?=[-\s]|$)", r"\1\\\2", escaped)


def linked_files(card: str) -> set[str]:
    """The paths in its own repository that its links and pictures name."""
    addresses = []
    for block in MarkdownIt("commonmark").parse(card):
        for token in [block, *(block.children or ())]:
            addresses += [str(token.attrs[name]) for name in ("src", "href") if name in token.attrs]
            if token.type in ("html_block", "html_inline"):
                addresses += _HTML_ADDRESS.findall(token.content)
    return {path for path in map(path_of, addresses) if path}


def path_of(address: str) -> str | None:
    """None for an address that leads out of the repository."""
    try:
        parts = urlsplit(address)
    except ValueError:
        return None
    path = posixpath.normpath(unquote(parts.path))
    if parts.scheme or parts.netloc or not path.isprintable() or path.split("/")[0] in ("", ".", ".."):
        return None
    return path


def loading_calls(text: str, repo_id: str) -> list[str]:
    """Its calls of `get_kernel` for this repository."""
    return [match[0] for match in _call(repo_id).finditer(text)]


def pin_to_revision(text: str, repo_id: str, revision: str) -> str:
    """Makes those calls load `revision`, whichever version they named."""

    def pinned(call: re.Match[str]) -> str:
        return f"{call['start']}, revision={json.dumps(revision)}{_PIN.sub('', call['rest'])})"

    return _call(repo_id).sub(pinned, text)


def _call(repo_id: str) -> re.Pattern[str]:
    start = rf"""get_kernel\(\s*(?:repo_id\s*=\s*)?["'](?i:{re.escape(repo_id)})["']"""
    return re.compile(rf"(?P<start>{start})(?P<rest>[^()]{{0,200}})\)")
