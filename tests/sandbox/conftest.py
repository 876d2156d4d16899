import pytest

from support.shells import Machine
from treadle_tools.sandbox import tiers


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture
def namespaces_only_for_bwrap(monkeypatch):
    """As where AppArmor gives user namespaces to bubblewrap alone."""
    every = tiers.candidates
    monkeypatch.setattr(tiers, "candidates", lambda wanted: [tier for tier in every(wanted) if tier[0] != "namespaces"])
