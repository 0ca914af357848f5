"""
Outliers, and the columns that make them
========================================

Four wines get one wrong cell each. Two of those lie within their column's range, and
mainly disagree with the rest of their row. The other wines over the cut-off are unusual
as they were recorded. The columns are in their own units.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_wine

from sklearn_rpca import OutlierDetector

wines = load_wine(as_frame=True).data
wrong = {
    (7, "alcohol"): 4.1,
    (40, "magnesium"): 250.0,
    (140, "flavanoids"): 5.0,
    (160, "proline"): 1650.0,
}
for cell, value in wrong.items():
    wines.loc[cell] = value

detector = OutlierDetector().fit(wines)
oddness = -detector.score_samples(wines)
worst = np.argsort(-oddness)[:12]
shares = detector.contributions(wines).iloc[worst]

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
planted = [row for row, _ in wrong]
left.scatter(wines.index, oddness, s=10, label="Wines")
left.scatter(planted, oddness[planted], color="C3", label="With a wrong cell")
left.axhline(-detector.offset_, color="black", linestyle="--", label="Cut-off")
left.set(xlabel="Row", ylabel="Minus the score", title="How odd each row is")
left.legend()

image = right.imshow(shares, vmin=0, vmax=1, cmap="Blues", aspect="auto")
names = [name[:16] for name in shares]
right.set_xticks(range(len(names)), names, rotation=60, ha="right")
right.set_yticks(range(len(worst)), worst)
right.set(ylabel="Row", title="Why the twelve oddest are so")
figure.colorbar(image, label="Share of the score")
plt.show()
