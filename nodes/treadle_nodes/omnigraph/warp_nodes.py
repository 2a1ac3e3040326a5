"""omni.warp's geometry, solver and texture nodes as ours. Their geometry is in world space here."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from treadle_nodes.omnigraph.building import wire
from treadle_nodes.omnigraph.graph_nodes import stage_path, tick
from treadle_nodes.omnigraph.kernel_nodes import KERNEL_TYPES, kernel
from treadle_nodes.omnigraph.scene import Feed
from treadle_nodes.omnigraph.translation import Translation

_AXES = {"X": (1.0, 0.0, 0.0), "Y": (0.0, 1.0, 0.0), "Z": (0.0, 0.0, 1.0)}


def texture(it: Translation) -> None:
    sizes = {name: it.take(name, 128) for name in ("dim1", "dim2")}
    it.add("treadle.Texture", execIn=it.take("execIn"), data=it.take("data"), uri=it.take("uri"), **sizes)
    it.provide_own("execOut")
    if (count := it.setting("dimCount", 2)) != 2:
        it.note(f"a texture has 2 dimensions here, not {count}")
    it.ignore("dim3", "dim4")


def grid(it: Translation) -> None:
    sheet = it.add(
        "treadle.Grid", size=it.take("size", [100, 100]), dims=it.take("dims", [1, 1]), center=it.take("center")
    )
    it.provide(mesh=_placed(it, sheet))
    it.pass_execution()


def mesh_from_volume(it: Translation) -> None:
    sizes = {name: it.take(name, 64) for name in ("dim1", "dim2", "dim3")}
    others = {name: it.take(name) for name in ("execIn", "data", "threshold")}
    surface = it.add("treadle.MeshFromField", size=it.take("size", [100, 100, 100]), **sizes, **others)
    it.provide(mesh=_placed(it, surface))
    it.provide_own("execOut")
    it.ignore("maxPoints", "maxTriangles")


def noise(it: Translation) -> None:
    geometry = it.take("prims")
    it.add(
        "treadle.NoiseDeform",
        geometry=geometry,
        influence=_influence(it, geometry) if it.setting("mode") in ("partial", "Partial") else None,
        amplitude=it.calculate("multiply", it.take("amplitude", 10.0), 0.5),  # Ours doubles the noise.
        frequency=it.calculate("divide", 1.0, it.take("cellSize", 100.0)),
        time=it.calculate("multiply", it.take("time", 0.0), it.take("speed", 1.0)),
        seed=it.take("seed"),
        octaves=1,
    )
    it.provide_own(prims="geometry")
    it.pass_execution()
    it.ignore("upAxis", "base", "falloff")
    for name, usual in (("func", "perlin"), ("axisAmplitude", [1.0, 1.0, 1.0])):
        if (feed := it.node.inputs.get(name)) and feed.value == usual and not feed.varies:
            it.ignore(name)


def _influence(it: Translation, geometry: Feed) -> Feed:
    """From 0 at the base to 1 at the end of the falloff."""
    axis = str(it.setting("upAxis", "+Y"))
    sign = -1.0 if axis.startswith(("-", "Neg")) else 1.0
    points = wire(it.add("treadle.GetAttribute", "points", geometry=geometry, name="points"), "value")
    height = it.calculate("dot", points, [sign * each for each in _AXES.get(axis[-1:], _AXES["Y"])])
    above = it.calculate("subtract", height, it.take("base", 0.0))
    ramp = it.calculate("divide", above, it.calculate("maximum", it.take("falloff", 0.0), 1e-6))
    it.note("base is now measured in world space")
    return it.calculate("minimum", it.calculate("maximum", ramp, 0.0), 1.0)


def particles_from_mesh(it: Translation) -> None:
    direction = it.calculate("normalize", it.take("velocityDir", [0.0, 0.0, 1.0]))
    filled = it.add(
        "treadle.FillWithParticles",
        geometry=it.take("mesh"),
        spacing=it.take("spacing", 4.0),
        seed=it.take("seed"),
        jitter=it.calculate("minimum", it.take("spacingJitter", 0.0), 1.0),
        margin=it.calculate("maximum", it.calculate("subtract", 0.0, it.take("maxSdf", 0.0)), 0.0),
        velocity=it.calculate("multiply", direction, it.take("velocityAmount", 0.0)),
    )
    width = it.calculate("multiply", it.take("radius", 1.0), 2.0)
    sized = it.add("treadle.SetAttribute", "widths", geometry=wire(filled, "geometry"), name="widths", value=width)
    it.provide(particles=wire(sized, "geometry"))
    it.pass_execution()
    it.ignore("transform", "xformPrimPath", "sourcePrimPath", "maxPoints")  # The mesh is in world space already.


def particles(it: Translation) -> None:
    start = it.take("particles")
    widths = it.add("treadle.GetAttribute", "widths", geometry=start, name="widths")
    widest = it.add("treadle.Reduce", "widest", values=wire(widths, "value"), operation="maximum")
    radius = it.calculate("multiply", wire(widest, "result"), 0.5)
    it.provide(particles=_simulated(it, "treadle.Granular", start, radius=radius, **_falling(it)))


def cloth(it: Translation) -> None:
    unit, ports = it.builder.scene.meters_per_unit, it.builder.graph.registry["treadle.Cloth"].inputs
    result = _simulated(
        it,
        "treadle.Cloth",
        it.take("cloth"),
        thickness=it.calculate("maximum", it.take("colliderContactDistance", 5.0), 1e-3 / unit),
        selfCollision=False,
        # The solver's own cloth, in the stage's unit of length.
        density=max(ports["density"].default * unit**2, 1e-6),
        bendStiffness=ports["bendStiffness"].default / unit**2,
        drag=ports["drag"].default * unit**3,
        **_falling(it),
    )
    it.provide(cloth=result)


def wave(it: Translation) -> None:
    size = it.take("size", [100.0, 100.0])
    dims = it.calculate("maximum", it.calculate("divide", size, it.take("cellSize", 1.0)), 1.0)
    if isinstance(dims.value, list):
        dims = Feed([each // 1 for each in dims.value])
    calm = _placed(it, it.add("treadle.Grid", "grid", size=size, dims=dims))
    result = _simulated(
        it,
        "treadle.Wave",
        calm,
        speed=it.calculate("sqrt", it.take("speed", 100.0)),  # Theirs is the factor in the wave equation.
        damping=it.take("damping", 0.25),
        depth=it.builder.graph.registry["treadle.Wave"].inputs["depth"].default / it.builder.scene.meters_per_unit,
    )
    it.provide(mesh=result)


def inspect_changes(it: Translation) -> None:
    """It only saves OmniGraph some work, so wires go round it."""
    it.provide(bundle=it.take("bundle"), attrsChanged=Feed("*"), topologyChanged=Feed(True))
    it.pass_execution()


def _placed(it: Translation, name: str) -> Feed:
    """A node's geometry, moved by the matrix or the prim that the scene's node names."""
    matrix, prim = it.take("transform"), it.take("xformPrimPath")
    source = it.take("sourcePrimPath")
    if source.value in it.builder.scene.prims and not (prim.value or prim.varies):
        prim = source
    if prim.value or prim.varies:
        matrix = wire(it.add("treadle.ReadPrimTransform", "prim", path=stage_path(it.builder), primPath=prim), "matrix")
    if matrix.value is not None or matrix.varies:
        name = it.add("treadle.Transform", "placed", geometry=wire(name, "geometry"), matrix=matrix)
    return wire(name, "geometry")


def _falling(it: Translation) -> dict[str, Feed]:
    it.ignore("colliderContactQueryRange", "particlesQueryRange")
    return {
        "gravity": it.take("gravity", [0.0, -980.0, 0.0]),
        "ground": it.take("groundEnabled", True),
        "groundHeight": it.take("groundAltitude"),
        "friction": it.take("contactFrictionCoeff", 0.75),
        "substeps": it.take("substepCount", 32),
    }


def _simulated(it: Translation, solver: str, start: Feed, **settings: Any) -> Feed:
    """Put a solver in a simulation zone of its own."""
    begin = it.add("treadle.SimulationBegin", "begin", geometry=start)
    state = {name: wire(begin, name) for name in ("geometry", "deltaSeconds")}
    stepped = it.add(solver, collider=it.take("collider"), **state, **settings)
    end = it.add("treadle.SimulationEnd", "end", zone=wire(begin, "zone"), geometry=wire(stepped, "geometry"))
    if not it.setting("enabled", True):
        it.builder.graph.set_bypass(stepped)
    it.ignore("time")
    it.pass_execution()
    return wire(end, "geometry")


CONVERTERS: dict[str, Callable[[Translation], None]] = dict.fromkeys(KERNEL_TYPES, kernel) | {
    prefix + name: converter
    for prefix in ("omni.warp.Warp", "omni.warp.graph.")
    for name, converter in {
        "TextureWrite": texture,
        "GridCreate": grid,
        "MeshFromVolume": mesh_from_volume,
        "NoiseDeform": noise,
        "ParticlesFromMesh": particles_from_mesh,
        "ParticlesSimulate": particles,
        "ClothSimulate": cloth,
        "WaveSolve": wave,
        "FixedTime": tick,
        "BundleInspectChanges": inspect_changes,
        "OgnBundleInspectChanges": inspect_changes,
    }.items()
}
