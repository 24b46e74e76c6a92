import io
import threading
from concurrent.futures import ThreadPoolExecutor

import matplotlib as mpl
import pytest

import polyarm as pa
from polyarm.plots.drawing.style import styled


@pytest.mark.parametrize("ending", ["png", "svg"])
def test_figures_drawn_on_threads_equal_serial_ones_and_leave_the_settings(smoking, ending):
    fit = pa.fit(smoking, draws=200)

    def drawn(plot):
        plot(fit).savefig(content := io.BytesIO(), format=ending, dpi=50, metadata={"Date": None})
        return content.getvalue()

    plots = [pa.plots.relative_effects, pa.plots.network, pa.plots.league, pa.plots.ranks]
    with mpl.rc_context({"font.size": 31}):
        before = dict(mpl.rcParams.copy())
        serial = list(map(drawn, plots))
        with ThreadPoolExecutor(4) as threads:
            assert list(threads.map(drawn, plots)) == serial
        assert dict(mpl.rcParams.copy()) == before


def test_what_another_thread_sets_during_a_drawing_stays_set():
    @styled
    def draw():
        caller = threading.Thread(target=mpl.rcParams.update, args=({"lines.markersize": 17},))
        caller.start()
        caller.join()

    with mpl.rc_context():
        draw()
        assert mpl.rcParams["lines.markersize"] == 17
