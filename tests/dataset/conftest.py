import pytest

from sporax._src.dataset import config


@pytest.fixture(autouse=True)
def unseeded(monkeypatch):
    monkeypatch.setattr(config, "_settings", config._Settings())
    monkeypatch.setattr("sporax._src.core.seed._seed", None)
    config._settings.workers = 2
