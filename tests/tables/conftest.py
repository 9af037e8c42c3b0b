import pytest

from rulec.tables import delimited


@pytest.fixture
def saved(tmp_path):
    """Saves text, byte for byte, and gives its path."""

    def save(text, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a small file span many blocks."""
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 200)
