"""Hides secrets in text that is shown, logged or stored. Every error passes through here."""

import os
import re
from functools import cache
from itertools import pairwise
from urllib.parse import unquote

HIDDEN = "***"  # Stands where a URL would name another file if the secret were simply taken out.
VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")  # As pip spells one.

_SHORTEST = 6  # A shorter value, such as "1" or "cu126", occurs in too many other words.
_SECRET_VARIABLE = re.compile(r"(?i)(^|_)(TOK|TOKEN|PASS|PASSWD|PASSWORD|PAT|(API)?KEY|CREDENTIALS?)$|SECRET")
_URL = re.compile(r"(?i)(ssh)?://(?:(?![,;|'\"][a-z+]+://)\S)+")
_LOGIN = re.compile(
    # A password may hold "/", "?" or "#", though that makes no valid URL. After a colon, digits are a port,
    r"://([^/\s:@\[]*:(?![0-9]*/)[^\s@]*@(?:[^\s/]*@)?|[^/\s]*@"
    # unless a bare name stands before them and a host follows the @.
    r"|(?!localhost)[\w-]+:[^\s@]*@(?=[\w-]+(?:\.[\w-]+|:\d+)+/))"
)
_PARTS = re.compile(r"([^/?#]*)([^?#]*)(?:\?([^#]*))?(?:#(.*))?")
_ISSUED_TOKEN = re.compile(
    r"\b(hf_|gh[pousr]_|github_pat_|gl[a-z]{2,4}-|pypi-|eyJ)[\w-]*[A-Za-z0-9]{20}[\w-]*"
)
_FORGES = re.compile(r"(.*\.)?(github\.com|gitlab\.com|bitbucket\.org|codeberg\.org|huggingface\.co)")
# What ends a path and is no folder: a file's name, a revision, or all that names one of our wheels on a hub.
_ENDING = re.compile(r"/resolve/[0-9a-f]{40}/.*|/[^/]*[.@][^/]*$|$")
# A commit, a digest, a variable, or the folder that announces a token.
_KNOWN_FOLDER = re.compile(r"[0-9a-f]{40}|[0-9a-f]{60,64}|.*\$\{\w+\}.*|token")
_SECRET_WORD = re.compile(r"SECRET|TOKEN|(?<![a-z])([Ss]ecret|[Tt]oken)(?![A-Za-z])")
_UUID = re.compile(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# These choose a file. Any other parameter of a URL may be a token or a signature.
_HARMLESS_PARAMETER = re.compile(
    r"(download|format|path|raw|ref|ref_type|rev|sha|tag|version)(=.*)?|\w+=([\d.]{1,5}|true|false)|id=\d+|\w+=\$\{\w+\}"
)
_LOGIN_PARAMETER = re.compile(
    r"(?i)([\w-]*(token|signature|password|api_?key)|sig|expires|x-(amz|goog)-[\w-]+)"
)
_PIPS_FRAGMENT = re.compile(r"(egg|subdirectory|md5|sha\d+)=.*")

_credentials: dict[str, str] = {}  # Each with what is shown in its place.
_variables: dict[str, str] = {}


def without_secrets(text: str, *, is_users_own: bool = False) -> str:
    """Takes out every credential, and every value that a variable has put into a URL.

    `is_users_own` is for a line as the user wrote it, which no variable has been expanded in.
    """
    for name, value in list(os.environ.items()):
        _learn_variable(name, value)
    known = _credentials if is_users_own else _variables | _credentials
    text = _URL.sub(_clean_url, text)
    for value in sorted(known, key=len, reverse=True):
        text = _spellings(value).sub(known[value], text)
    return _ISSUED_TOKEN.sub(HIDDEN, text)


def remember_variable(name: str, value: str) -> None:
    """From now on, `without_secrets` shows the variable's name in the place of its value."""
    if len(value) >= _SHORTEST:
        _variables[value] = f"${{{name}}}"


def remember_credential(value: str, shown: str = HIDDEN) -> None:
    # A password such as "postgres" would hide that word everywhere, and so give itself away.
    is_word = len(value) < 2 * _SHORTEST and re.fullmatch("[a-z]*", value)
    if len(value) >= _SHORTEST and not is_word and not VARIABLE.search(value):
        _credentials.setdefault(value, shown)


def is_secret_variable(name: str) -> bool:
    return bool(_SECRET_VARIABLE.search(name))


def is_forge(host: str) -> bool:
    """These never take a token in a path, and their users' names can look like one."""
    return bool(_FORGES.fullmatch(host))


def login_of(url: str) -> str:
    """Its USER:PASSWORD, or its USER."""
    found = _LOGIN.search(url)
    return found[1].removesuffix("@") if found else ""


@cache  # Each variable is examined once, and again only if its value changes.
def _learn_variable(name: str, value: str) -> None:
    # A variable such as CACHE_KEY or SSH_KEY more often holds a name or a path.
    is_mere_name = value.startswith("/") or (name.endswith("_KEY") and not _looks_random(value))
    if is_secret_variable(name) and not is_mere_name:
        remember_credential(value.strip(), f"${{{name}}}" if VARIABLE.match(f"${{{name}}}") else HIDDEN)
    if "@" in value:  # Such as an index or a proxy with a login.
        _URL.sub(_clean_url, value)


def _spellings(value: str) -> re.Pattern[str]:
    """Programs change a value's case, and escape or replace its punctuation."""
    words = re.findall(r"[^\W_]+", unquote(value))
    letters = "".join(words)
    if len(letters) < _SHORTEST or (letters.isalpha() and len(letters) < 2 * _SHORTEST and not words[1:]):
        # A word such as "master" is hidden only in an address, since our own sentences may use it too.
        return re.compile(f"(?<![^/@=:]){re.escape(value)}")
    punctuation = r"(?:%[0-9a-f]{2}|[\W_]){1,12}"
    return re.compile(f"{re.escape(value)}|{punctuation.join(words)}", re.IGNORECASE)


def _clean_url(found: re.Match[str]) -> str:
    scheme, url = found[1] or "", found[0].removeprefix(found[1] or "")
    login = _LOGIN.match(url)
    rest = url[login.end() :] if login else url.removeprefix("://")
    address = rest.rstrip("'\"`),.:;")  # These end the sentence or the quotation around the URL.
    parts = _PARTS.fullmatch(address)
    assert parts
    host, path, query, fragment = parts.groups("")
    cleaned = host + (path if not host or is_forge(host) else _clean_path(path))
    if parameters := list(filter(None, map(_clean_parameter, query.split("&")))):
        cleaned += "?" + "&".join(parameters)
    if pips := [each for each in fragment.split("&") if "=" not in each or _PIPS_FRAGMENT.fullmatch(each)]:
        cleaned += f"#{'&'.join(pips)}".removesuffix("#")
    kept_login = _clean_login(login[1], is_ssh=bool(scheme)) if login else ""
    return f"{scheme}://{kept_login}{cleaned}{rest[len(address) :]}"


def _clean_login(login: str, is_ssh: bool) -> str:
    user, _, password = login.removesuffix("@").partition(":")
    remember_credential(password)
    if _looks_random(user):  # GitHub also takes a token as the user's name.
        remember_credential(user)
        return ""
    is_account = is_ssh and not password  # As in git@github.com.
    is_variable = re.fullmatch(r"([\w.-]{1,19}:|\$\{\w+\}:)?\$\{\w+\}@", login)
    return login if is_account or is_variable else ""


def _clean_path(path: str) -> str:
    """Some private indexes take a token as the name of a folder."""
    folders = _ENDING.split(path)[0]
    pairs = pairwise(["", *folders.split("/")])
    cleaned = [HIDDEN if _may_be_token(name, parent) else name for parent, name in pairs]
    return "/".join(cleaned) + path.removeprefix(folders)


def _may_be_token(folder: str, parent: str) -> bool:
    if parent in ("archive", "commit", "raw") or _KNOWN_FOLDER.fullmatch(folder):  # Those hold a revision.
        return False
    is_announced = parent in ("t", "token") and "-" in folder  # An index has /t/torchsparse too.
    return is_announced or _looks_random(folder) or bool(_SECRET_WORD.search(folder))


def _clean_parameter(parameter: str) -> str:
    if not parameter or _HARMLESS_PARAMETER.fullmatch(parameter):
        return parameter
    name, equals, value = parameter.partition("=")
    if not _LOGIN_PARAMETER.fullmatch(name):
        return f"{name}={HIDDEN}" if equals else HIDDEN
    if _looks_random(value):
        remember_credential(value)
    return ""


def _looks_random(text: str) -> bool:
    """Names such as Pointnet2 and Qwen2VL7B change between letters and digits only a few times."""
    for word in re.findall(r"[A-Za-z0-9]{8,}", unquote(text)):
        runs = len(re.findall(r"[0-9]+|[A-Z]+[a-z]*|[a-z]+", word))
        has_digit = any(map(str.isdigit, word))
        if len(word) >= 24 or runs > 5 or (has_digit and len(word) >= 16 and runs > 2):
            return True
    return bool(_UUID.search(text))
