"""
Streaming a file from disk
==========================

Three ways to fit a file without loading it: as a memory map, as chunks of a CSV file,
and as shards that are fitted apart and merged. All give the same model.
"""

import tempfile
import tracemalloc
from functools import reduce
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sklearn_rpca import StreamingPCA
from sklearn_rpca.datasets import make_contaminated
from sklearn_rpca.plot import ScreeDisplay

with tempfile.TemporaryDirectory() as folder:
    binary, text = Path(folder, "rows.npy"), Path(folder, "rows.csv")
    np.save(
        binary, make_contaminated(100_000, 30, 4, contamination=0, random_state=0)[0]
    )
    rows = np.load(binary, mmap_mode="r")
    np.savetxt(text, rows, fmt="%.6f", delimiter=",")

    tracemalloc.start()
    mapped = StreamingPCA(8).fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"A file of {rows.nbytes / 1e6:.0f} MB was fitted in {peak / 1e6:.1f} MB")

    chunked = StreamingPCA(8)
    for chunk in pd.read_csv(text, header=None, chunksize=10_000):
        chunked.partial_fit(chunk)

    shards = [StreamingPCA(8).fit(part) for part in np.split(rows, 4)]
    merged = reduce(StreamingPCA.merge, shards)
    del rows

for name, model in [("memory map", mapped), ("CSV", chunked), ("shards", merged)]:
    print(f"{name:<11}", model.explained_variance_[:5].round(4))
ScreeDisplay.from_estimator(merged)
plt.show()
