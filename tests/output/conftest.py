import runpy
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import pytest

matplotlib.use("Agg")


@pytest.fixture(scope="session")
def made():
    """The results in examples.py, each computed once."""
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("examples.py"))))
