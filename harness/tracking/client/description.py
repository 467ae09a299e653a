"""Links each study's rules from its experiment's description, the one place above the runs that can hold a link.

The studies share one line of it. What a user has written there stays.
"""

import re

from mlflow import MlflowClient

from dsrlm.utils.redaction import redact
from harness.tracking.values import RULES_TEXT

DESCRIPTION = "mlflow.note.content"
OUR_LINE = re.compile(r'^Learnt rules: (\[.*"\))$', re.MULTILINE)
SEPARATOR = " · "
MOST_LINKS = 10


def link_rules(client: MlflowClient, experiment_id: str, study_id: str, run_id: str, label: str | None) -> None:
    """The latest study comes first. With no label, its link is removed."""
    before = client.get_experiment(experiment_id).tags.get(DESCRIPTION, "")
    mark = f'"study {study_id}")'
    links = [link for line in OUR_LINE.findall(before) for link in line.split(SEPARATOR) if not link.endswith(mark)]
    if label:
        page = f"#/experiments/{experiment_id}/runs/{run_id}/artifacts/{RULES_TEXT}"
        links.insert(0, f"[{_as_text(redact(label))}]({page} {mark}")
    ours = f"Learnt rules: {SEPARATOR.join(links[:MOST_LINKS])}" if links else ""
    after = f"{OUR_LINE.sub('', before).strip()}\n\n{ours}".strip()
    if after != before:
        client.set_experiment_tag(experiment_id, DESCRIPTION, after)


def _as_text(label: str) -> str:
    """Nothing in it can then be Markdown, or our separator."""
    return re.sub(r"[^\w ,]|_", lambda sign: f"&#{ord(sign[0])};", label)
