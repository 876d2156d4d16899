"""The pytest plug-in. Every pytest run on the machine loads this file, so it only adds an option."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("treadle").addoption(
        "--treadle",
        choices=("check", "replay", "live"),
        help="collect Treadle's task folders as tests: validate them, replay their recordings, or run the model",
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("treadle"):
        config.pluginmanager.import_plugin("treadle.evals.collection")
