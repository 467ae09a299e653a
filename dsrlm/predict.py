"""Answers a question about a story with a trained model, and prints the proof."""

import dsrlm
from dsrlm.api.questions import NER_MODEL
from dsrlm.utils.command import Parser, run_command, user_path


def main() -> None:
    parser = Parser("dsrlm.predict", __doc__)
    parser.add_argument("folder", type=user_path, help="the folder of a training, a sweep or a final training")
    parser.add_argument("story", help="with every name in [brackets], or with none")
    parser.add_argument("--query", nargs=2, metavar=("A", "B"), required=True, help="asks what B is to A")
    parser.add_argument("--relation", help="asks instead whether this relation holds from A to B")
    parser.add_argument("--rule", action="append", default=[], help="a rule that holds in this story; may be repeated")
    parser.add_argument("--ner-model", default=NER_MODEL, help="finds names that have no brackets (%(default)s)")
    parser.add_argument("--trust-plugins", action="store_true", help="run the plugins that the folder holds")
    arguments = parser.parse_args()

    model = dsrlm.load(arguments.folder, trust_plugins=arguments.trust_plugins)
    subject, obj = arguments.query
    options = {"relation": arguments.relation, "rules": arguments.rule, "ner_model": arguments.ner_model}
    print(model.predict(arguments.story, subject, obj, **options))


if __name__ == "__main__":
    run_command(main)
