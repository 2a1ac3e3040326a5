import gc
import weakref
from contextlib import closing


class Knot:
    def __init__(self):
        self.itself = self


def test_young_cycles_go_at_once_and_old_ones_when_nothing_is_going_on(qapp, monkeypatch):
    from treadle_ui import garbage

    with closing(garbage.Collector()) as collector:
        kept = [Knot() for _ in range(2 * garbage.MOST)]
        collector.tick()
        old, young = weakref.ref(kept[0]), [weakref.ref(Knot()) for _ in range(2 * garbage.FEWEST)]
        collector.tick()
        del kept
        monkeypatch.setattr(garbage, "QUIET_SECONDS", 0.0)
        monkeypatch.setattr(garbage.Background, "was_needed", lambda: True)
        collector.tick()
        assert young[0]() is None
        assert old() is not None
        monkeypatch.setattr(garbage.Background, "was_needed", lambda: False)
        collector.tick()
        assert old() is None
    assert gc.isenabled()
