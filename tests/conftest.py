import pytest
from hypothesis import settings

import fairnorm as fn
from fairnorm.workflows.demo import demo

from support import shared

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def clinic(tmp_path_factory):
    """The demo's result, and the folder that it wrote."""
    folder = tmp_path_factory.mktemp("demo")
    return demo(folder), folder


@pytest.fixture(scope="session")
def nhanes(tmp_path_factory):
    """The NHANES study's result, and the folder that it wrote."""
    folder = tmp_path_factory.mktemp("nhanes")
    return fn.run(shared("examples/nhanes.toml"), out=folder), folder
