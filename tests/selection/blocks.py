"""Arrays served as a data set that is read in blocks."""

import pickle

from fastreg.data.dataset import Dataset, InMemory, add_all


class Blocks(Dataset):
    def __init__(self, X, y, size, classify=False, sample_weight=None, offset=None):
        whole = InMemory.of(X, y, sample_weight, offset, classify, threads=1)
        self.n_rows, self.n_columns = whole.n_rows, whole.n_columns
        self.classes, self.has_offset = whole.classes, whole.has_offset
        self.blocks = [whole.rows.subset(slice(i, i + size)) for i in range(0, len(y), size)]

    def reduce(self, summarise):
        self.count_pass()
        return add_all(map(summarise, self.blocks))


def travels(value):
    """The value as another process would receive it."""
    return pickle.loads(pickle.dumps(value))
