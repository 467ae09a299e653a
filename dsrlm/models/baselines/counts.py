"""Baselines that never read the story: the commonest label, overall or for the two queried names."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from dsrlm.config.sections import Config
from dsrlm.models.base import Model, Prediction
from dsrlm.tasks.base import Dataset, Example


class Counts(Model):
    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.overall = Counter(row.label for row in dataset.train)
        self.by_names: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
        if config.model.kind == "names":
            for row in dataset.train:
                self.by_names[row.queried_names][row.label] += 1

    def predict(self, batch: Sequence[Example]) -> list[Prediction]:
        return [Prediction(self.by_names.get(row.queried_names, self.overall).most_common(1)[0][0]) for row in batch]
