"""Other models behind DSR-LM's interface."""

from dsrlm.baselines.counts import Counts
from dsrlm.baselines.gat import GraphAttention
from dsrlm.baselines.prompted import Prompted
from dsrlm.baselines.readers import TextClassifier
from dsrlm.config import Config
from dsrlm.model import Model
from dsrlm.tasks.base import Dataset


def build_baseline(config: Config, dataset: Dataset) -> Model:
    models = {"majority": Counts, "names": Counts, "gat": GraphAttention, "prompted": Prompted}
    model: Model = models.get(config.model.kind, TextClassifier)(config, dataset)
    return model
