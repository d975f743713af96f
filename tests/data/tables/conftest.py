import pytest

from fastreg.data.tables import csv_file, parquet_file, scan, streamed


@pytest.fixture(params=["whole", "streamed"])
def storage(request, monkeypatch):
    """Read each file at once, or as a huge one is: in many pieces, by way of the disk."""
    if request.param == "streamed":
        monkeypatch.setattr(csv_file, "PIECE_BYTES", 300)
        monkeypatch.setattr(parquet_file, "MAX_PIECE_ROWS", 11)
        monkeypatch.setattr(scan, "IN_MEMORY_BYTES", 500)
        monkeypatch.setattr(streamed, "BLOCK_VALUES", (64, 64))
    return request.param
