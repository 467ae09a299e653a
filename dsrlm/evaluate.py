"""Scores a trained model on a table, and writes metrics.json, predictions.csv and confusions.csv."""

import dsrlm
from dsrlm.utils.command import Parser, run_command, user_path

SHOWN_CONFUSIONS = 5


def main() -> None:
    parser = Parser("dsrlm.evaluate", __doc__)
    parser.add_argument("folder", type=user_path, help="the folder of a training, a sweep or a final training")
    parser.add_argument("data", type=user_path, help="a CSV or JSON Lines file, or a folder of them")
    parser.add_argument("--out", type=user_path, metavar="DIR", help="(default: FOLDER/evaluations/NAME_OF_DATA)")
    parser.add_model_options()
    arguments = parser.parse_args()

    out = arguments.out or arguments.folder / "evaluations" / arguments.data.resolve().stem
    model = dsrlm.load(arguments.folder, trust_plugins=arguments.trust_plugins)
    options = {"columns": arguments.columns, "split": arguments.split, "ner_model": arguments.ner_model}
    scores = model.evaluate(arguments.data, out, **options)
    width = max(map(len, scores)) + 2
    for name, value in scores.items():
        print(f"{name:<{width}}{value}" if isinstance(value, int) else f"{name:<{width}}{value:.4f}")
    mistakes = [(label, answer, rows) for (label, answer), rows in scores.confusions.items() if label != answer]
    for label, answer, rows in mistakes[:SHOWN_CONFUSIONS]:
        print(f"{label} was answered as {answer}: {rows:,} of the rows")
    print(f"The results are in {out}")


if __name__ == "__main__":
    run_command(main)
