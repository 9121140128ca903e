"""Figures, as data addresses that a self-contained page can show."""

import base64
import io
from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure


def png(figure: Figure) -> bytes:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    encoded = io.BytesIO()
    figure.savefig(encoded, format="png", dpi=130)
    return encoded.getvalue()


def embedded(figure: Figure) -> str:
    return "data:image/png;base64," + base64.b64encode(png(figure)).decode()


def training_curves(metrics: pd.DataFrame, held_out: Mapping[int, float]) -> str:
    """`held_out` has the held-out top-1 by step."""
    figure = Figure((9, 5), layout="constrained")
    titles = {
        "loss": "loss",
        "top1": "top-1" if held_out else "top-1 on the training batch",
        "learning_rate": "learning rate",
        "samples_per_second": "samples per second",
    }
    for place, (column, title) in enumerate(titles.items(), 1):
        axes = figure.add_subplot(2, 2, place, title=title, xlabel="step")
        axes.plot(metrics.step, metrics[column], color="C0", alpha=0.25, linewidth=0.8)
        smooth = metrics[column].astype(float).rolling(max(1, len(metrics) // 30), min_periods=1, center=True).mean()
        axes.plot(metrics.step, smooth, color="C0", label="training batch")
        if column == "top1" and held_out:
            axes.plot(list(held_out), list(held_out.values()), "o-", color="C1", markersize=4, label="held out")
            axes.legend(frameon=False)
        axes.set_ylim(bottom=0)
    return embedded(figure)
