"""Which results came from which code, in a study that went on after its code changed."""

from collections import defaultdict

from dsrlm.training.identity import code_changes
from harness.record.storage import Record

NAMED_JOBS = 12


def results_by_code(record: Record) -> dict[str, list[str]]:
    """The jobs that each code has worked on, by its id. The earliest code comes first."""
    names = defaultdict(list)
    for job in (*record.select("trial"), *record.select("seed")):
        for code_id in job.codes:
            names[code_id].append(job.name)
    return {code_id: names[code_id] for code_id in record.metadata.codes if code_id in names}


def code_table(record: Record) -> tuple[list[str], list[list[str]]]:
    rows, earlier = [], None
    for code_id, names in results_by_code(record).items():
        code = record.metadata.codes[code_id]
        change = "" if earlier is None else code_changes(earlier, code)
        rows.append([code_id, change, "; ".join(names)])
        earlier = code
    return ["code", "beside the one above", "trained or tested"], rows


def mixed_code(record: Record) -> list[str]:
    """Nothing, if one code made every result."""
    by_code = results_by_code(record)
    if len(by_code) < 2:
        return []
    sentences = [f"These results come from {len(by_code)} versions of the code, accepted by --accept-changed-code."]
    for (code_id, names), (_, change, _) in zip(by_code.items(), code_table(record)[1], strict=True):
        more = f"; and {len(names) - NAMED_JOBS} more" * (len(names) > NAMED_JOBS)
        sentences.append(f"Code {code_id}{f' ({change})' * bool(change)}: {'; '.join(names[:NAMED_JOBS])}{more}.")
    return sentences
