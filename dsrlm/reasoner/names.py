"""Relations' names as a program writes them: a word, a family's member such as step[1,0], or any text in quotes."""

import json
import re

from dsrlm.utils.errors import UserError

NAME = r"[^\W\d][\w-]*"
MEMBER = rf"{NAME}\[-?\d+(?:,\s*-?\d+)*\]"
QUOTED = r'"(?:[^"\\]|\\.)*"'
# The parser splits lines at commas, brackets and arrows. While it does, a name that may hold those is one plain word.
PACKED = re.compile(r"_packed_((?:[0-9a-f]{2})*)_")
TEMPLATE_NAMES = ("composite", "transitive", "symmetric", "inverse", "implies")


def written(name: str) -> str:
    is_plain = re.fullmatch(f"{NAME}|{MEMBER}", name) and name not in TEMPLATE_NAMES and " " not in name
    return name if is_plain else json.dumps(name, ensure_ascii=False)


def packed(statement: str) -> str:
    def pack(match: re.Match[str]) -> str:
        try:
            name = json.loads(match[0], strict=False) if match[0][0] == '"' else "".join(match[0].split())
            return f"_packed_{name.encode().hex()}_"
        except ValueError:
            raise UserError(f"in {match[0]}, write a backslash as \\\\") from None

    return re.sub(rf"{QUOTED}|(?<![\w-]){MEMBER}", pack, statement)


def unpacked(text: str) -> str:
    return PACKED.sub(lambda match: bytes.fromhex(match[1]).decode(errors="replace"), text)
