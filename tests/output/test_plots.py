import io

import matplotlib.pyplot as plt
import numpy as np
import pytest

import biosym
from biosym._results.plots.scene import Axis


@pytest.fixture(autouse=True)
def closing():
    yield
    plt.close("all")


def points(ax, marker="o"):
    return np.vstack([line.get_xydata() for line in ax.lines if line.get_marker() == marker])


def curves(ax):
    return [
        line.get_xydata() for line in ax.lines if line.get_marker() == "None" and len(line.get_xdata()) > 2
    ]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_log_axis_shows_zero_doses_outliers_and_limits(made):
    model = made.dose_response()
    ax = model.plot()
    assert ax.get_xscale() == "symlog" and ax.get_xlim()[0] < 0 and ax.get_xticks()[0] == 0
    assert np.count_nonzero(points(ax)[:, 0] == 0) == 3 and len(points(ax)) == 28
    assert points(ax, "x")[0, 1] == 31.415 and points(ax, "v")[0, 1] == 22
    [curve] = curves(ax)
    np.testing.assert_allclose(curve[:, 1], model.predict(curve[:, 0]))
    assert legend(ax)[:2] == ["95% confidence", "95% prediction"] and len(ax.collections) == 2
    x, misses = points(ax.figure.axes[1]).T
    np.testing.assert_allclose(misses, points(ax)[:, 1] - model.predict(x))


@pytest.mark.parametrize(
    ("name", "x", "scale"),
    [
        ("dose", np.geomspace(1e-9, 1e-5, 12), "log"),
        ("dose", np.linspace(1, 100, 12), "linear"),
        ("log dose", np.linspace(-9, -5, 12), "linear"),
        ("time (h)", np.geomspace(0.1, 48, 12), "linear"),
    ],
)
def test_the_doses_choose_the_axis(made, name, x, scale):
    model = biosym.fit("line", {name: x, "y": x / x.std() + made.noise(12, 0.1)}, "y")
    assert model.plot().get_xscale() == scale


@pytest.mark.slow
def test_groups_and_second_inputs_are_colours(made):
    assert legend(made.grouped().plot()) == ["D102N", "K45A", "wild type"]
    ax = made.inhibition().plot()
    assert legend(ax) == ["0", "5", "15", "45"] and ax.get_xlabel() in ("", "[S] (µM)")
    x, y = curves(ax)[2].T
    np.testing.assert_allclose(y, made.inhibition().predict({"[S] (µM)": x, "% inhibitor": 15}))
    assert len(points(made.grouped().groups["K45A"].plot())) == 16


def test_more_inputs_give_observed_against_predicted_on_a_sample(made):
    X = np.random.default_rng(0).uniform(1, 5, (8000, 3))
    ax = biosym.fit("a*x0*x1/x2", X, 2 * X[:, 0] * X[:, 1] / X[:, 2] + made.noise(8000, 0.1)).plot()
    assert ax.get_ylabel() == "Observed y" and legend(ax) == ["5,000 of 8,000 rows"]
    assert np.std(np.diff(points(ax))) == pytest.approx(0.1, rel=0.1)


@pytest.mark.slow
def test_plots_go_on_given_axes(made):
    figure, axes = plt.subplots(2, 3)
    front, system = made.front(), made.predation()
    assert front.plot(axes[0, 0]) is axes[0, 0] and front.best.plot(ax=axes[:, 1]) is axes[0, 1]
    assert [front.best.complexity, front.best.rmse] in points(axes[0, 0]).tolist()
    system.plot(ax=axes[0, 2]), system.plot(ax=axes[1, 2], kind="phase")
    assert legend(axes[0, 2])[:2] == [axes[1, 2].get_xlabel(), axes[1, 2].get_ylabel()] == ["hare", "lynx"]
    assert plt.get_fignums() == [figure.number] and len(figure.axes) == 6
    with pytest.raises(biosym.InputError, match="Matplotlib axes"):
        front.plot("out.png")


def test_each_run_is_simulated_with_its_own_input(made):
    ax = made.infusion().plot()
    assert [curve[:, 1].max() for curve in curves(ax)] == pytest.approx([6.06, 12.12], rel=0.03)


@pytest.mark.slow
def test_labels_stay_text(made):
    labels, names = ("_hidden", r"$\nonsense{$", "b"), (r"$\frac{S$", r"cost in $ or \$", r"$\x$")
    model = biosym.fit(
        "michaelis_menten", made.grouped_table(labels, names), names[1], x=names[0], group=names[2]
    )
    ax = model.plot()
    ax.figure.savefig(io.BytesIO(), dpi=40)
    assert sorted(legend(ax)) == sorted(labels) and ax.get_ylabel() == names[1]


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize(
    "ends", [(1, 1), (0, 0), (0, 5), (3e-12, 8e-9), (1900, 1900.001), (1e-90, 1e90), (2, 9)]
)
def test_any_range_gets_distinct_ticks_on_the_axis(ends, log):
    axis = Axis.around("", np.array(ends, float), log)
    values, texts = zip(*axis.ticks(), strict=True)
    assert 2 <= len(set(texts)) == len(texts) <= 10
    assert np.all(np.abs(axis.share(np.array(values)) - 0.5) <= 0.5 + 1e-9)


def without_data(result, folder):
    result.save(folder / "saved.json", data=False)
    return biosym.load(folder / "saved.json")


def test_an_axis_of_dates_says_how_they_are_counted(made):
    assert made.dated()[0].plot().figure.axes[1].get_xlabel() == "date (d since 2024-03-01)"


def test_a_far_outlier_does_not_flatten_the_curve(made):
    table = made.grouped_table(["a"])
    table.loc[5, "v"] = 7770
    ax = biosym.fit("michaelis_menten", table, "v", x="S").plot()
    assert 100 < points(ax, "x")[0, 1] < ax.get_ylim()[1] < 200
    assert "Outlier, left out (not to scale)" in legend(ax)


def test_inputs_that_are_held_still_are_stated(made, tmp_path):
    X = np.random.default_rng(0).integers(1, 6, (40, 3))
    model = biosym.fit("a*x0*x1/x2", X, 2 * X[:, 0] * X[:, 1] / X[:, 2] + made.noise(40, 0.1))
    ax = without_data(model, tmp_path).plot()
    assert ax.get_xlabel() == "x0, at x1 = 1, at x2 = 1"
    np.testing.assert_allclose(curves(ax)[0][:, 1], 2 * curves(ax)[0][:, 0], rtol=0.02)


def test_a_system_without_its_inputs_is_not_drawn(made, tmp_path):
    loaded = without_data(made.infusion(), tmp_path)
    with pytest.raises(biosym.InputError, match="values of 'rate'"):
        loaded.plot()
    loaded.report(tmp_path / "page.html")
    assert "There are no plots" in (tmp_path / "page.html").read_text()


def test_a_rate_that_follows_the_clock_is_drawn_without_the_data(made, tmp_path):
    t = np.linspace(1, 5, 20)
    system = biosym.ode.fit_ode({"x": "a*t"}, {"t": t, "x": t**2 + made.noise(20, 0.01)}, time="t")
    [line] = curves(without_data(system, tmp_path).plot(kind="phase"))
    assert line[[0, -1], 1] == pytest.approx([2, 10], rel=0.01)
    assert line[[0, -1], 0] == pytest.approx([1, 25], rel=0.02)
