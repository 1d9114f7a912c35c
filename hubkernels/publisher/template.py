"""CARD.md, the author's own card: a Jinja template that may come from anyone's pull request."""

from collections.abc import Mapping
from subprocess import TimeoutExpired

import jinja2
import yaml

from hubkernels import fresh_process
from hubkernels.errors import ProjectError, explained
from hubkernels.project.project import Project
from hubkernels.release.card import split_front_matter
from hubkernels.text import listed

TEMPLATE_FILE = "CARD.md"
CARD_BYTES = 256 << 10
RENDER_SECONDS = 10
_LITERAL = "Put text that is no template between {% raw %} and {% endraw %}."


def read_template(project: Project) -> str | None:
    """None if the project has none. A mistake in its syntax is found here, before anything is built."""
    file = project.root / TEMPLATE_FILE
    if not file.exists() and not file.is_symlink():
        return None
    if file.exists() and file.stat().st_size > CARD_BYTES:
        raise _too_large("is")
    try:
        template = project.read(TEMPLATE_FILE).decode("utf-8-sig")
        jinja2.Environment().parse(template)
    except UnicodeDecodeError as error:
        raise ProjectError(f"{file} is not UTF-8: {error}.", "Save it as UTF-8.") from None
    except jinja2.TemplateSyntaxError as error:
        raise ProjectError(f"{file}, line {error.lineno}: {error.message}", _LITERAL) from None
    if not template.strip():
        raise ProjectError(f"{file} is empty.", "Write the card there, or delete it to get a generated one.")
    return template


def render(template: str, variables: Mapping[str, object], *, only_start: bool = False) -> str:
    """With `only_start`, the text up to the first use of any other variable."""
    function = "hubkernels.publisher.template_process:render"
    try:
        with explained(TEMPLATE_FILE, f"Its variables are {listed(variables)}. {_LITERAL}"):
            card: str = fresh_process.call(
                function, template, variables, only_start, CARD_BYTES, seconds=RENDER_SECONDS
            )
    except TimeoutExpired:
        cause = f"{TEMPLATE_FILE} was not rendered within {RENDER_SECONDS} s."
        raise ProjectError(cause, "Make its loops shorter.") from None
    except fresh_process.Crash as crash:
        cause = f"{TEMPLATE_FILE} ended the process that rendered it, with {crash}"
        raise ProjectError(cause, "Make it simpler.") from None
    if len(card.encode()) > CARD_BYTES:
        raise _too_large("renders to")
    _check_front_matter(card)
    return card


def _check_front_matter(card: str) -> None:
    """The embedded hub accepts any card, so this check is ours."""
    front_matter, _ = split_front_matter(card)
    remedy = "Between the two lines `---`, write lines such as `license: mit`."
    try:
        # Composing builds no values, so aliases that refer to each other cost nothing.
        node = yaml.compose(front_matter or "", yaml.SafeLoader)
    except yaml.YAMLError as error:
        raise ProjectError(f"The front matter of {TEMPLATE_FILE} is not YAML: {error}", remedy) from None
    if node is not None and not isinstance(node, yaml.MappingNode):
        raise ProjectError(f"The front matter of {TEMPLATE_FILE} has no keys.", remedy)


def _too_large(verb: str) -> ProjectError:
    return ProjectError(f"{TEMPLATE_FILE} {verb} more than {CARD_BYTES >> 10} KiB.", "Make it shorter.")
