"""The provenances: how the probabilities of facts and rules make up an answer's. It imports no torch."""

import importlib.util
from typing import TYPE_CHECKING

from dsrlm.utils.errors import UserError

if TYPE_CHECKING:
    from torch import Tensor

    from dsrlm.reasoner.memory import Load

MAX, MINMAX, TOPK = range(3)  # how the compiled search, which takes no objects, is told to value a proof
# Under `max`, two proofs often have the same factors, and the order of multiplying must not choose between them.
TIED = 1 - 2**-41  # a value above this share of another is its equal
SHORTER = 1 - 2**-40  # each fact counts for this much, so that the shorter of two equal proofs wins
FLOAT = 8
SEARCH_BYTES_AN_ATOM = 100


class Provenance:
    """What most of them do. A subclass states its search mode, and where it differs."""

    search_mode: int
    dense = False  # it answers with tensor products, and searches only for a proof to show
    keeps_k_proofs = False  # otherwise the first proof that the search finds for a pair names its likeliest relation
    scallop_name: str | None = None  # None where Scallop has no such provenance

    def either(self, a: "Tensor", b: "Tensor") -> "Tensor":
        """The probability of a or b. A negated relation holds if the text says so, or its opposite is unproved."""
        return a + b - a * b

    def story_bytes(self, load: "Load", k: int, gradients: bool) -> int:
        return load.atoms * SEARCH_BYTES_AN_ATOM


class Sum(Provenance):
    """The sum over all derivations of their products."""

    search_mode = MAX  # the proof shown is the sum's largest term
    dense = True

    def story_bytes(self, load: "Load", k: int, gradients: bool) -> int:
        if gradients:  # each round's result, and one round with its gradients
            return FLOAT * load.atoms * load.entities + 3 * load.round_bytes()
        return 2 * load.round_bytes()


class Max(Provenance):
    """The product along the best derivation."""

    search_mode = MAX

    def either(self, a: "Tensor", b: "Tensor") -> "Tensor":
        return a.maximum(b)


class MinMax(Max):
    """The weakest step of the strongest derivation."""

    search_mode = MINMAX
    scallop_name = "diffminmaxprob"


class TopK(Provenance):
    """The exact probability that one of the k best proofs holds."""

    search_mode = TOPK
    keeps_k_proofs = True
    scallop_name = "difftopkproofs"

    def story_bytes(self, load: "Load", k: int, gradients: bool) -> int:
        bits_a_proof = 2 * load.facts + load.rules  # a fact has one for itself, and at most one for its disjunction
        return load.atoms * k * (bits_a_proof // 8 + 64)


PROVENANCES = {"sum": Sum(), "max": Max(), "topk": TopK(), "minmax": MinMax()}
SCALLOP_PROVENANCES = {name: kind.scallop_name for name, kind in PROVENANCES.items() if kind.scallop_name}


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
