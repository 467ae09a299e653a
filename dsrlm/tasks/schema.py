"""Objects in users' JSON, which may hold keys of their own."""

import difflib
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from dsrlm.utils.errors import UserError


class OpenRow(BaseModel):
    """Further keys are ignored, but a misspelt one is refused, as its value would be lost."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, content: Any) -> Any:
        if not isinstance(content, dict):
            return content
        matched = dict(content)
        further = [key for key in content if key not in cls.model_fields]
        absent = [name for name in cls.model_fields if name not in content]
        for name in absent:
            for key in further:
                if key.strip().lower() == name:
                    matched[name] = content[key]
                elif is_slip(key.strip().lower(), name):
                    raise UserError(f"{key} is not a known key. Did you mean {name}?")
        return matched


def is_slip(word: str, name: str) -> bool:
    """Short names are left alone: `idx` and `uid` are words of their own."""
    return len(name) > 2 and abs(len(word) - len(name)) <= 1 and bool(difflib.get_close_matches(word, [name], 1, 0.75))
