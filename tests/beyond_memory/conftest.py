import pytest
from beyond_memory.storages import simulate


@pytest.fixture(scope="session")
def small():
    return simulate(400)


@pytest.fixture(scope="session")
def atlas():
    """More cells than the default method samples."""
    return simulate(9000)


@pytest.fixture(autouse=True)
def _blocks_far_smaller_than_the_data(monkeypatch):
    monkeypatch.setattr("sc_wrench._counts._storage.DISK_BLOCK_ENTRIES", 2**15)
