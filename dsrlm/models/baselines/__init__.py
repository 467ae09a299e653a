"""Other models behind DSR-LM's interface."""

from dsrlm.config.sections import Config
from dsrlm.models.base import Model
from dsrlm.models.baselines.counts import Counts
from dsrlm.models.baselines.gat import GraphAttention
from dsrlm.models.baselines.prompted import Prompted
from dsrlm.models.baselines.readers import TextClassifier
from dsrlm.tasks.base import Dataset


def build_baseline(config: Config, dataset: Dataset) -> Model:
    models = {"majority": Counts, "names": Counts, "gat": GraphAttention, "prompted": Prompted}
    model: Model = models.get(config.model.kind, TextClassifier)(config, dataset)
    return model
