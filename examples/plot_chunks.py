"""
Training a pipeline on a file, chunk by chunk
=============================================

The images of digits are written to a file in the order of their brightness, as a log is
in order of time. A scaler, a PCA and a classifier read it once, 50 rows at a time.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA, IncrementalPCA
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_rpca import MRPCA
from sklearn_rpca.pipeline import StreamingPipeline

X, y = load_digits(return_X_y=True)
X, new, y, truth = train_test_split(X, y, random_state=0)
order = np.argsort(X.sum(axis=1))
learner = SGDClassifier("log_loss", learning_rate="constant", eta0=0.02, random_state=0)

streamed = StreamingPipeline(
    [("scale", StandardScaler()), ("pca", MRPCA(15)), ("classify", clone(learner))]
)
by_hand = make_pipeline(StandardScaler(), IncrementalPCA(15), clone(learner))
# Its front knows the whole table, and its classifier makes the same single pass.
batch = make_pipeline(StandardScaler(), PCA(15), clone(learner))
batch[:-1].fit(X)
pipelines = {
    "Batch front": batch,
    "StreamingPipeline": streamed,
    "Hand-written loop": by_hand,
}

# %%

accuracies = {name: [] for name in pipelines}
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "digits.csv"
    pd.DataFrame(X[order]).assign(digit=y[order]).to_csv(path, index=False)
    for chunk in pd.read_csv(path, chunksize=50):
        digits = chunk.pop("digit").to_numpy()
        rows = chunk.to_numpy()
        streamed.partial_fit(rows, digits, classes=range(10))

        scaled = by_hand[0].partial_fit(rows).transform(rows)
        scores = by_hand[1].partial_fit(scaled).transform(scaled)
        by_hand[2].partial_fit(scores, digits, classes=range(10))

        batch[-1].partial_fit(batch[:-1].transform(rows), digits, classes=range(10))
        for name, pipeline in pipelines.items():
            accuracies[name].append(pipeline.score(new, truth))

# %%
# The streamed variances lie on the batch ones. The loop's early rows were learnt in
# other units, and its classifier on other axes.

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for (name, pipeline), style in zip(pipelines.items(), ["ko-", "C0.-", "C1.-"]):
    left.plot(range(1, 16), pipeline[1].explained_variance_, style, label=name)
    right.plot(50 * np.arange(1, len(accuracies[name]) + 1), accuracies[name], style)
left.set(xlabel="Component", ylabel="Variance")
right.set(xlabel="Rows read", ylabel="Accuracy on new rows")
left.legend()
plt.show()
