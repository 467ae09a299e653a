import os

import pytest
from hypothesis import settings

from dsrlm.utils.process import collect_garbage_seldom, set_environment
from harness.tracking.destination import OFFLINE
from tests.helpers import SHARED

set_environment()
collect_garbage_seldom()
os.environ.update(OFFLINE)  # tests import MLflow themselves, and start its server
settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    os.environ["DSRLM_DATA_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("MLFLOW_TRACKING_URI", None)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real data in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Folders of real but tiny Hugging Face models with random weights, by kind."""
    from benchmarks.gpu.inputs import save_tiny  # it imports torch and transformers

    return save_tiny(tmp_path_factory.mktemp("models"))
