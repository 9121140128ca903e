"""The report's figure: the pass rate and the scores at each tolerance level."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from zoo.porting.scores import Level
from zoo.reports.plots import embedded


def levels_plot(levels: Sequence[Level], marked_level: int) -> str:
    figure = Figure((9, 3.4), layout="constrained")
    ladder = [level.t for level in levels]

    rates = figure.add_subplot(1, 2, 1, xlabel="tolerance level t", xticks=ladder[::2])
    rates.plot(ladder, [100 * level.pass_rate for level in levels], "o-")
    rates.set(title="pass rate (%)", ylim=(0, 105))

    scores = figure.add_subplot(1, 2, 2, xlabel="tolerance level t", xticks=ladder[::2])
    scores.plot(ladder, [level.es for level in levels], "o-", label="ES(t)")
    scores.plot(ladder, [level.s for level in levels], "--", label="S(t)")
    scores.axvspan(0, ladder[-1], color="0.92", zorder=0, label="flatters failure")
    scores.set(title="score", ylim=(0, None))
    scores.legend(frameon=False)

    for axes in (rates, scores):
        axes.axvline(marked_level, color="0.5", linewidth=1)
    return embedded(figure)
