from treadle_ogn import Engine, Graph


def test_a_solver_warns_if_nothing_gives_it_a_time_step():
    graph = Graph()
    graph.add("treadle.Grid", "grid")
    graph.add("treadle.Wave", "solver")
    graph.connect("grid.geometry", "solver.geometry")
    engine = Engine(graph)
    engine.evaluate("solver.geometry")
    assert "deltaSeconds is not wired" in engine.status("solver").warnings[0]
    graph.set("solver.deltaSeconds", 0.01)
    engine.evaluate("solver.geometry")
    assert not engine.status("solver").warnings
