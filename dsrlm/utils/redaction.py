"""Hides passwords and tokens in text that is about to be printed, stored or logged.

A secret is known by its place, as in a URI or after `password=`, or by its value, which the environment gives.
"""

import base64
import functools
import html
import json
import os
import re
import urllib.parse
from collections.abc import Iterator

HIDDEN = "***"
SHORTEST = 4  # a shorter value is hidden only where its place shows what it is
# Hiding these words everywhere would garble messages, and the gaps would give them away.
COMMON_WORDS = {"admin", "false", "mlflow", "none", "password", "postgres", "root", "test", "token", "true", "user"}

PASSWORD = r"pass(?:word|wd|phrase)|secret|(?:api|access|account|private|secret)[_-]?key(?:[_-]?id)?"
# A tokenizer's pad_token or mask_token is no secret.
TOKEN = r"(?:access|api|auth|bearer|databricks|hf|hub|private|refresh|security|session|tracking)[_-]?token"
NAME = rf"(?:{PASSWORD}|{TOKEN}|(?<![a-z_])token|(?-i:_TOKEN|MYSQL_PWD))"
QUOTED = r"""(?<=')[^'\n]+(?=')|(?<=")[^"\n]+(?=")"""
IN_QUERY = rf"[\w.-]*(?:{PASSWORD}|token|pwd|signature|credential)|auth|key|pass|sig|odbc_connect"

SECRET_VARIABLE = re.compile(rf"(?:{PASSWORD}|(?:^|_)(?:token|pass)|_pwd)$", re.IGNORECASE)
PLACES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?:;\s*pwd|;\s*password|\bpwd(?==[^/\s;]*;))=(?P<secret>\{(?:[^}\n]|\}\})*\}|[^;\s]+)",  # ODBC
        r"%3B(?:pwd|password)%3D(?P<secret>(?:(?!%3B)[^&\s])+)",
        rf"""[?&](?:{IN_QUERY})=(?P<secret>[^&\s]*[^&\s'"),.])""",
        # The last look-ahead spares source lines in a traceback, such as token=token.
        rf"""{NAME}=['"]?(?P<secret>{QUOTED}|(?![\w.]{{0,40}}{NAME}[,)])[^\s'"&;]*[^\s'"&;),.])""",
        rf"""(?:{NAME}['"]|password|{TOKEN})\s*:\s*['"](?P<secret>{QUOTED})""",
        rf"""(?:password|{TOKEN}):\ +(?P<secret>(?=[a-z]*[^a-z\s.,])[^\s'"]+)""",
        rf"""(?<![\w-])--[\w-]{{0,40}}{NAME}\ +['"]?(?P<secret>{QUOTED}|[^\s'"-]\S*)""",
        r"""authorization['"]?[:=]\s*b?['"]?(?:basic|bearer|token)\ +(?P<secret>[\w.~+/=-]+)""",
        r"\bbearer\ +(?P<secret>(?=[a-z]*[\d_-])[\w.~+/=-]{8,})",
        r"\b(?P<secret>(?-i:hf_[A-Za-z0-9]{30,}|dapi[0-9a-f]{32}|A[KS]IA[A-Z0-9]{16}|gh[opsu]_[A-Za-z0-9]{30,}))",
    )
]
# Up to the last @, as a password may hold @, / or # that nobody encoded.
USER_INFO = re.compile(r"(?P<scheme>\b[a-z][\w+.-]{0,40}://)(?P<info>(?!/)(?:(?!://)\S)+)@", re.IGNORECASE)
# What follows :// is plainly a host, so a later @ is part of a path or a query.
HOST = re.compile(r"(?:localhost|[\w-]+(?:\.[\w-]+)+|\[[\da-fA-F:]+\])(?::\d+)?/|[\w-]+(?::\d+)?/[\w/.-]*\?\w+=")
BASE64 = re.compile(r"(?P<basic>\bBasic )?(?P<code>[A-Za-z0-9+/]{6,}={0,2})")


def redact(text: str) -> str:
    known = _known_values(tuple(os.environ.items()))
    text = BASE64.sub(lambda match: _hide_encoded(match, known), text)
    if known:
        text = known.sub(HIDDEN, text)
    for place in PLACES:
        text = place.sub(_hide_secret, text)
    return USER_INFO.sub(lambda match: f"{match['scheme']}{HIDDEN}@" if _is_user_info(match) else match[0], text)


def _hide_secret(match: re.Match[str]) -> str:
    return match.string[match.start() : match.start("secret")] + HIDDEN


def _hide_encoded(match: re.Match[str], known: re.Pattern[str] | None) -> str:
    """Basic authentication sends user:password in base64."""
    try:
        decoded = base64.b64decode(match["code"] + "==")
    except ValueError:
        return match[0]
    for text in (decoded.decode("utf-8", "replace"), decoded.decode("latin-1")):
        is_login = match["basic"] and ":" in text and text.isascii() and text.isprintable()
        if is_login or (known and known.search(text)):
            return (match["basic"] or "") + HIDDEN
    return match[0]


def _is_user_info(match: re.Match[str]) -> bool:
    """An @ may also be part of a path, as in hf://datasets/name@main, or follow a name that is never secret."""
    info = match["info"]
    authority = re.split(r"[/?#]", info)[0]
    if ":" in authority or "@" in authority:
        return not HOST.match(info)
    return authority == info and not re.search(r"(ssh|abfss?|wasbs?)://", match["scheme"])


@functools.lru_cache(maxsize=1)
def _known_values(environment: tuple[tuple[str, str], ...]) -> re.Pattern[str] | None:
    values = set()
    for name, value in environment:
        for secret in _secrets_in(name, value.strip()):
            values |= {secret, urllib.parse.unquote(secret), urllib.parse.unquote_plus(secret)}
    telling = [value for value in values if len(value) >= SHORTEST and value.lower() not in COMMON_WORDS]
    patterns = [_pattern_of(value) for value in sorted(telling, key=len, reverse=True)]
    return re.compile("|".join(patterns), re.IGNORECASE) if patterns else None


def _secrets_in(name: str, value: str) -> Iterator[str]:
    if SECRET_VARIABLE.search(name):
        yield value
    for text in (value, urllib.parse.unquote_plus(value)):
        yield from (match["secret"].strip("{}") for place in PLACES for match in place.finditer(text))
    infos = [match["info"] for match in USER_INFO.finditer(value) if _is_user_info(match)]
    if name == "MLFLOW_TRACKING_URI":
        # This is one URI, so its user info is plain even with a space in it, or with no scheme before it.
        info = re.sub(r"^[\w+.-]+://", "", value).rpartition("@")[0]
        if not HOST.match(info) and not re.match(r"(file:)?[/.~]", info):
            infos.append(info)
    for info in infos:
        user, _, password = info.partition(":")
        # A parser that trips over a delimiter echoes the parts as a host, a port and a path.
        yield from (password, *re.split(r"[@/#?:]", password))
        if not password or len(user) >= 20:  # a token in the user's place
            yield from (part for part in (user, *re.split(r"[@/#?]", user)) if not _is_word(part))


def _is_word(value: str) -> bool:
    return len(value) < 12 and (value.isalpha() or value.isdigit())


def _pattern_of(value: str) -> str:
    pattern = "".join(f"(?:{'|'.join(map(re.escape, _spellings(character)))})" for character in value)
    if _is_word(value):  # as part of a longer word, a number or a path, it is something else
        return rf"(?<![\w/.-]){pattern}(?![\w/-]|\.\w)"
    return pattern if len(value) >= 8 else rf"(?<![a-z\d]){pattern}(?![a-z\d])"


def _spellings(character: str) -> list[str]:
    """As URIs, JSON, HTML, repr and the shell write it."""
    if character.isascii() and character.isalnum():
        return [character]
    raw = character.encode(errors="surrogateescape")
    percent = "".join(f"%{byte:02X}" for byte in raw)
    forms = {character, percent, percent.replace("%", "%25"), percent.replace("%", "%%"), urllib.parse.quote_plus(raw)}
    forms |= {json.dumps(character)[1:-1], html.escape(character), f"&#{ord(character)};", f"\\{character}"}
    forms |= {repr(raw)[2:-1], character.replace("'", "'\"'\"'")}
    return sorted(forms, key=len, reverse=True)
