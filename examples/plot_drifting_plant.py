"""
Watching a plant that drifts
============================

Eight simulated sensors follow two slow, hidden loads. A heat exchanger fouls gradually,
which is normal. A pressure sensor fails for a few hours, and later the plant runs at a
new feed rate.
"""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.signal import lfilter

from sklearn_rpca import PCAMonitor, StreamingPCA
from sklearn_rpca.plot import ContributionDisplay, ControlChartDisplay

random = np.random.default_rng(0)
names = ["feed", "level", "pressure", "inlet T", "outlet T", "coolant", "power", "$/h"]
loads = lfilter([0.45], [1, -0.9], random.normal(size=(6000, 2)), axis=0)
values = loads @ [np.cos(np.arange(8)), np.sin(np.arange(8))]
minutes = pd.date_range("2026-03-01", periods=6000, freq="min")
plant = pd.DataFrame(values + random.normal(0, 0.3, values.shape), minutes, names)
plant.loc[minutes[1500] :, "outlet T"] += np.linspace(0, 2, 4500)
plant.loc["2026-03-03 02:00":"2026-03-03 05:00", "pressure"] += 3
plant.loc["2026-03-04 04:00":, "feed"] += 4

# %%
# History in. Normal rows that were kept back check the limits.

history, spare = plant[:1000], plant[1000:1500]
monitor = PCAMonitor(StreamingPCA(2, half_life=300), lags=1, smoothing=0.2).fit(history)
print(f"Alarms on spare rows: {(monitor.predict(spare) == -1).mean():.1%}")

# %%
# A monitor that never learnt would find the faults, but soon alarm on the drift too.

chart = ControlChartDisplay.from_estimator(monitor, plant[1000:])
chart.ax_[0].set_title("Static", loc="left")

# %%
# Live rows come every ten minutes. The service is saved and restarted in the middle of
# the first episode, and the operator accepts the new feed rate after six hours.

parts, episodes = [], {}
for _, poll in plant[1000:].resample("10min"):
    _, statistics = monitor.partial_fit_predict(poll, return_statistics=True)
    parts.append(pd.DataFrame(statistics))
    if episode := monitor.episode_:
        episodes[episode.start] = episode
    if poll.index[0] == pd.Timestamp("2026-03-03 04:00"):
        monitor = pickle.loads(pickle.dumps(monitor))
        ContributionDisplay.from_estimator(monitor, plant[: poll.index[-1]][-100:])
    if poll.index[0] == pd.Timestamp("2026-03-04 10:00"):
        monitor.accept_new_normal()

for episode in episodes.values():
    print(
        f"{episode.start} to {episode.end:%H:%M}: {episode.peak:.1f} limits, "
        f"blamed on {episode.blame[0]}, off by {episode.offsets[episode.blame[0]]:+.1f}"
    )

log = pd.concat(parts)
chart = ControlChartDisplay(**log, episodes=list(episodes.values()))
chart.plot().ax_[0].set_title("Learning", loc="left")
plt.show()
