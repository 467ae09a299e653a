"""Each job's share of the machines, and so how many run at once. It knows nothing of Ray.

A job's memory is guessed until one like it has been measured. The GPU is shared only as far as that helps: a step is
bound by the host, and keeps the card busy for an estimated 40 to 50% of its time.
"""

import math
from collections.abc import Collection
from fractions import Fraction
from typing import NamedTuple

from dsrlm.config.sections import CPU_BACKBONE
from dsrlm.training.identity import NOT_PRETRAINED
from dsrlm.utils.machine import GIB
from harness.record.types import Job
from harness.spec.resources import Capacity, Node, Resources, Usage, on_one_gpu, slots
from harness.study.failures import Shortage

MOST_ON_A_GPU = 3
HEADROOM = 1.2  # a later batch may be longer than those measured
SMALL_GUESS, LARGE_GUESS = 3 * GIB // 2, 4 * GIB

Likeness = frozenset[tuple[str, object]]


class Share(NamedTuple):
    resources: Resources
    memory: int  # of the host


class Packing:
    def __init__(self, asked: Resources, packs_gpus: bool, nodes: Capacity) -> None:
        self.nodes = nodes
        self.granted: dict[str, Share] = {}  # by key, what each job last started with
        self._taken: dict[str, Share] = {}  # the same, or what it has since been found to take
        self._asked, self._packs_gpus = asked, packs_gpus
        self._jobs = 1
        self._peaks: dict[str, dict[Likeness, Usage]] = {}  # by arm
        self._cards: set[int] = set()  # their sizes, as workers found them
        self._least_gpus: dict[tuple[str, Likeness], float] = {}  # after running out of a smaller share
        self._exclusive = False
        self._alone: set[str] = set()

    def expect(self, jobs: int) -> None:
        """The most counts, so that shares stay the same towards a study's end, and its workers can be reused."""
        self._jobs = max(self._jobs, jobs)

    def share(self, job: Job) -> Share:
        memory = self._host_memory(job)
        return Share(self._asked._replace(gpus=self._gpus(job, memory)[0]), memory)

    def grant(self, job: Job, share: Share) -> None:
        self.granted[job.key] = self._taken[job.key] = share

    def at_once(self, share: Share) -> int:
        """One at least, as a job that waits makes an autoscaler add a node."""
        return max(1, slots(share.resources, self.nodes, share.memory))

    def has_room(self, keys: Collection[str], share: Share | None = None) -> bool:
        """Beside the jobs with these keys: for that share, or else for the smallest of theirs."""
        parts = [Fraction(1, self.at_once(self._taken[key])) for key in keys]
        return sum(parts) + (Fraction(1, self.at_once(share)) if share else min(parts, default=0)) <= 1

    def measured(self, job: Job, usage: Usage) -> bool:
        """Whether that changes how many like it run at once."""
        before = self.at_once(self.share(job))
        peaks, likeness = self._peaks.setdefault(job.arm, {}), _likeness(job)
        peaks[likeness] = Usage(*map(max, usage, peaks.get(likeness, usage)))
        self._cards.add(usage.card)
        now, held = self.share(job), self.granted[job.key]
        self._taken[job.key] = now._replace(resources=max(now.resources, held.resources))  # Ray takes none back
        return self.at_once(now) != before

    def enlarge(self, job: Job, shortage: Shortage, has_neighbours: bool) -> bool:
        """False if the job had all that there is, so that the fault is its own."""
        if shortage is Shortage.HOST:
            helps = has_neighbours and job.key not in self._alone
            self._alone.add(job.key)
            return helps
        held = self.granted[job.key].resources.gpus if job.key in self.granted else 1
        if not 0 < held < 1:
            return False
        self._exclusive |= shortage is Shortage.EXCLUSIVE
        like = job.arm, _likeness(job)
        self._least_gpus[like] = max(self._least_gpus.get(like, 0), 1 / 2 if held < 1 / 2 else 1)
        return True

    def explain(self, job: Job) -> str:
        """How many like this job run at once, and which limit sets that."""
        share, nodes = self.share(job), self._fitting()
        count, (cpus, gpus) = self.at_once(share), share.resources
        cards = sum(node.gpus for node in nodes)
        if nodes and count == sum(node.cpus // cpus for node in nodes):
            total = sum(node.cpus for node in nodes)
            reason = f"{nodes[0].cpus_by} allows {total} CPU{'s' * (total > 1)}"
        elif nodes and count == sum(node.memory // share.memory for node in nodes):
            room = sum(node.memory for node in nodes) / GIB
            reason = f"{nodes[0].memory_by} leaves {room:.1f} GiB, and {self._takes(job, self._usage(job).host)}"
        elif gpus and count == cards * on_one_gpu(gpus):
            there = f"there are {cards} GPUs" if cards > 1 else "there is 1 GPU"
            reason = f"{there}, and {self._gpus(job, share.memory)[1]}"
        else:
            reason = "the nodes differ in what they run out of: CPUs, GPUs or memory"
        return f"{count} at once, as {reason}"

    def _fitting(self) -> list[Node]:
        return [node for node in self.nodes if slots(self._asked, [node])]

    def _usage(self, job: Job) -> Usage:
        """With headroom: of the measured jobs of its arm, the largest among those most like it."""
        if not (peaks := self._peaks.get(job.arm)):
            small = job.settings.get("model.backbone", "none") in (*NOT_PRETRAINED, CPU_BACKBONE)
            return Usage(*[SMALL_GUESS if small else LARGE_GUESS] * 2)
        own = _likeness(job)
        most = max(len(own & other) for other in peaks)
        nearest = [usage for other, usage in peaks.items() if len(own & other) == most]
        return Usage(*(int(HEADROOM * max(sizes)) for sizes in zip(*nearest, strict=True)))

    def _host_memory(self, job: Job) -> int:
        """The kernel ends a worker that exceeds a cgroup's limit without a word, so each death doubles it."""
        largest = max((node.memory for node in self._fitting()), default=1)
        return largest if job.key in self._alone else min(largest, self._usage(job).host << job.deaths)

    def _gpus(self, job: Job, memory: int) -> tuple[float, str]:
        """With the reason."""
        shares = [(self._asked.gpus, "resources.gpus says so")]
        if self._packs_gpus:
            nodes = self._fitting()
            gpus = sum(node.gpus for node in nodes) or 1
            # Ray fills one GPU before the next, so a share any smaller would leave some idle.
            hosted = max(1, slots(self._asked._replace(gpus=0), nodes, memory))
            counts = [
                (MOST_ON_A_GPU, f"more than {MOST_ON_A_GPU} on one would not be faster"),
                (math.ceil(self._jobs / gpus), "the study has no more trainings to put on one"),
                (math.ceil(hosted / gpus), "the host can feed no more"),
            ]
            cards = {*self._cards, *(node.gpu_memory for node in nodes)} - {0}
            if cards and (device := self._usage(job).device):
                reason = f"{self._takes(job, device)} of its {min(cards) / GIB:.1f}"
                counts.append((max(1, min(cards) // device), reason))
            shares = [(1 / count, reason) for count, reason in counts]
        shares.append((self._least_gpus.get((job.arm, _likeness(job)), 0), "a smaller share ran out of memory"))
        shares.append((int(self._exclusive), "a GPU takes only one process"))
        return max(shares, key=lambda share: share[0])

    def _takes(self, job: Job, size: int) -> str:
        return f"a training {'takes' if job.arm in self._peaks else 'is guessed to take'} {size / GIB:.1f} GiB"


def _likeness(job: Job) -> Likeness:
    """Learning rates and loss weights do not change a training's size."""
    return frozenset((key, value) for key, value in job.params.items() if not isinstance(value, float))
