"""
Streaming a parquet file
========================

A parquet file is read in batches, and each batch goes straight to ``partial_fit``. The
model equals the fit of the whole table, which never has to be in memory. This example
needs pyarrow, which the ``parquet`` extra installs.
"""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sklearn_rpca import StreamingPCA
from sklearn_rpca.datasets import make_contaminated

X = make_contaminated(100_000, 12, 3, contamination=0, random_state=0)[0]
sensors = [f"sensor {number}" for number in range(12)]
table = pa.table({"site": ["north"] * len(X), **dict(zip(sensors, X.T))})

streamed = StreamingPCA(3)
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "readings.parquet")
    pq.write_table(table, path)
    with pq.ParquetFile(path) as file:
        for batch in file.iter_batches(batch_size=10_000, columns=sensors):
            streamed.partial_fit(batch)

whole = StreamingPCA(3).fit(table.select(sensors))
print("In batches:", streamed.explained_variance_.round(6))
print("At once:   ", whole.explained_variance_.round(6))
print("Same components:", np.allclose(streamed.components_, whole.components_))
print("Columns:", streamed.feature_names_in_[:3])
