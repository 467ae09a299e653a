"""Answers small cases of facts and composite rules, and prints probabilities and gradients as JSON."""

import json

from dsrlm.reasoner.cases import read_cases, solve_all
from dsrlm.reasoner.provenances import PROVENANCES, check_engine
from dsrlm.utils.command import Parser, run_command, user_path
from dsrlm.utils.errors import UserError


def main() -> None:
    parser = Parser("dsrlm.reason", __doc__)
    parser.add_argument("cases", type=user_path, help="a JSON file of cases")
    parser.add_argument("--provenance", required=True, choices=PROVENANCES)
    parser.add_argument("--k", type=int, help="proofs kept by topk (default: 3)")
    parser.add_argument("--engine", choices=("native", "scallop"), default="native")
    arguments = parser.parse_args()
    if arguments.k is not None and (arguments.k < 1 or not PROVENANCES[arguments.provenance].keeps_k_proofs):
        raise UserError("--k takes a number from 1 up, and only with --provenance topk")
    check_engine(arguments.engine, arguments.provenance, "--provenance")
    cases = read_cases(arguments.cases)
    print(json.dumps(solve_all(cases, arguments.provenance, arguments.k or 3, arguments.engine)))


if __name__ == "__main__":
    run_command(main)
