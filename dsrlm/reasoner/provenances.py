import importlib.util

from dsrlm.reasoner.program import SCALLOP_PROVENANCES
from dsrlm.utils.errors import UserError


def check_engine(engine: str, provenance: str, key: str) -> None:
    if engine == "scallop" and importlib.util.find_spec("scallopy") is None:
        raise UserError(
            "reasoner.engine is scallop, but scallopy is not installed. "
            "See https://github.com/scallop-lang/scallop, or use the native engine."
        )
    if engine == "scallop" and provenance not in SCALLOP_PROVENANCES:
        raise UserError(
            f"{key} is {provenance}, which the scallop engine lacks. Use {' or '.join(SCALLOP_PROVENANCES)}."
        )
