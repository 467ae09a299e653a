import subprocess
import sys

import pytest
import torch

from dsrlm.reasoner.joins import COMPOSITE
from dsrlm.reasoner.memory import Load
from dsrlm.reasoner.provenances import PROVENANCES


@pytest.mark.parametrize(("name", "either"), [("sum", 0.625), ("max", 0.5), ("minmax", 0.5), ("topk", 0.625)])
def test_each_provenance_says_how_it_combines_and_what_memory_it_takes(name, either):
    provenance = PROVENANCES[name]
    assert provenance.either(torch.tensor(0.5), torch.tensor(0.25)) == either
    small, large = (provenance.story_bytes(Load(size, 4, {COMPOSITE: 64}), 3, gradients=True) for size in (5, 50))
    assert 0 < small < large


def test_checks_before_a_run_import_neither_torch_nor_numba():
    code = "import sys, dsrlm.reasoner.cases, dsrlm.reasoner.parser; print({'torch', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
