"""Answers a question about a story with a trained model, or each question of a file, and prints the proof."""

import json

import dsrlm
from dsrlm.utils.command import Parser, run_command, user_path


def main() -> None:
    parser = Parser("dsrlm.predict", __doc__)
    parser.add_argument("folder", type=user_path, help="the folder of a training, a sweep or a final training")
    parser.add_argument("story", nargs="?", help="with every name in [brackets], or with none")
    parser.add_argument("--query", nargs=2, metavar=("A", "B"), help="asks what B is to A")
    parser.add_argument("--relation", help="asks instead whether this relation holds from A to B")
    parser.add_argument("--rule", action="append", default=[], help="a rule that holds in this story; may be repeated")
    parser.add_argument("--file", type=user_path, metavar="DATA", help="a table of stories and queries, in their place")
    parser.add_argument("--json", action="store_true", help="print each answer as one line of JSON")
    parser.add_model_options()
    arguments = parser.parse_intermixed_args()
    if arguments.file and (arguments.story or arguments.query or arguments.relation or arguments.rule):
        parser.error("--file takes the place of a story, and of --query, --relation and --rule")
    if not arguments.file and (arguments.story is None or not arguments.query or arguments.columns or arguments.split):
        parser.error("give a story and --query A B; or --file DATA, which --columns and --split are for")

    model = dsrlm.load(arguments.folder, trust_plugins=arguments.trust_plugins)
    if arguments.file:
        options = {"columns": arguments.columns, "split": arguments.split, "ner_model": arguments.ner_model}
        for answer in model.predict_file(arguments.file, **options):
            print(_as_json(answer) if arguments.json else f"{answer.id}: {answer}\n")
    else:
        subject, obj = arguments.query
        options = {"relation": arguments.relation, "rules": arguments.rule, "ner_model": arguments.ner_model}
        answer = model.predict(arguments.story, subject, obj, **options)
        print(_as_json(answer) if arguments.json else answer)


def _as_json(answer: "dsrlm.Answer") -> str:
    fields = {"id": answer.id, "prediction": answer.relation, "probability": answer.probability}
    return json.dumps(fields | {"proof": answer.proof, "entities": answer.entities})


if __name__ == "__main__":
    run_command(main)
