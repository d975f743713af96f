"""What a scan hands to the solvers, gathered for comparing."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from scipy import sparse

from fastreg import scan
from fastreg.data.tables.listener import Listener


class Recorder(Listener):
    def __init__(self):
        self.said = []
        self.note = self.omit = self.warn = self.said.append


def read(files, target="y", classify=False, **options):
    listener = Recorder()
    data = replace(scan(files, target, **options), listener=listener).open(classify, 2)
    blocks = data.reduce(lambda rows: [rows])
    lengths = [len(rows) for rows in blocks]
    assert min(lengths) > 0
    assert [rows.first for rows in blocks] == np.cumsum([0, *lengths[:-1]]).tolist()
    assert data.n_rows == sum(lengths)
    return SimpleNamespace(
        X=np.vstack([sparse.csc_array(rows.X.source).toarray() for rows in blocks]),
        y=np.concatenate([rows.y for rows in blocks]),
        names=list(data.names),
        said="\n".join(listener.said),
        blocks=blocks,
        data=data,
    )


def write(folder, text, name="data.csv"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name
