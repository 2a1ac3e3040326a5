"""Drawing into an off-screen buffer, for the viewport and for image files alike."""

import ctypes
import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import treadle as wp
from treadle_ui.errors import EditorUnavailable
from treadle_ui.render import shaders
from treadle_ui.render.camera import HALF_FIELD_OF_VIEW, Camera
from treadle_ui.render.scene import Copies, Part, Scene

BACKGROUND = (0.118, 0.125, 0.145)
SURFACE, WIRE_ON_SURFACE, WIRE, VECTOR = (0.76, 0.78, 0.82), (0.05, 0.06, 0.08), (0.7, 0.75, 0.82), (1.0, 0.72, 0.25)
PARTICLE, OUTLINE, CURVE = (0.45, 0.72, 1.0), (0.85, 0.55, 0.94), (0.93, 0.8, 0.56)
GRID_CELLS = 40
_READ_FRAMEBUFFER, _COLOR_AND_DEPTH = 0x8CA8, 0x4100
_BALLS = -1  # The style that has a program of its own.
# moderngl holds the GIL while it draws, so a big mesh goes in batches that let other threads run between them.
BATCH_VERTICES = 30_000


@dataclass(frozen=True)
class Display:
    shaded: bool = True
    smooth: bool = True
    normals: bool = False  # Off by default: normals that a deformer left as they were would hide its work.
    wireframe: bool = False
    points: bool = False
    grid: bool = True
    point_pixels: float = 4.0


def _create_context() -> Any:
    try:
        import moderngl
    except ImportError:
        raise EditorUnavailable("drawing needs the package moderngl, which pip builds with a C++ compiler") from None

    failures = []
    for settings in [{"backend": "egl"}, {}] if sys.platform == "linux" else [{}]:
        if sys.platform == "linux":  # The defaults are the unversioned names, which only -dev packages install.
            settings |= {"libgl": "libGL.so.1", "libegl": "libEGL.so.1", "libx11": "libX11.so.6"}
        try:
            return moderngl.create_context(330, standalone=True, **settings)  # type: ignore[arg-type]
        except Exception as error:  # glcontext raises plain Exception.
            failures.append(str(error))
    packages = "On Debian or Ubuntu, install libegl1 libgl1 libegl-mesa0 libgl1-mesa-dri"
    remedy = packages if sys.platform == "linux" else "Update the graphics driver"
    raise EditorUnavailable(f"OpenGL 3.3 is not available ({failures[0]}). {remedy}")


class Renderer:
    """Owns an OpenGL context: create, use and close it on one thread."""

    def __init__(self) -> None:
        self._gl = _create_context()
        self._program = self._gl.program(vertex_shader=shaders.VERTEX, fragment_shader=shaders.FRAGMENT)
        self._balls = self._gl.program(vertex_shader=shaders.VERTEX, fragment_shader=shaders.BALLS)
        self._hollows = self._gl.program(vertex_shader=shaders.WHOLE_SCREEN, fragment_shader=shaders.HOLLOWS)
        corners = self._gl.buffer(np.array([-1, -1, 3, -1, -1, 3], np.float32))
        self._screen = self._gl.vertex_array(self._hollows, corners, "corner")
        self._targets: list[Any] = []
        # Under the id of each array, which is held so that no other takes that id.
        self._buffers: dict[int, tuple[object, Any]] = {}
        self._spare: dict[int, tuple[object, Any]] = {}
        self._on_software = any(name in self._gl.info["GL_RENDERER"] for name in ("llvmpipe", "softpipe"))
        # A software rasteriser is slow to finish and to resolve. ctypes lets go of the GIL, which moderngl keeps.
        self._library = ctypes.CDLL("libGL.so.1") if sys.platform == "linux" else None
        self._finish = self._library.glFinish if self._library else self._gl.finish

    def close(self) -> None:
        self._gl.release()

    def render(
        self, scene: Scene | None, camera: Camera, display: Display, size: tuple[int, int], *, draft: bool = False
    ) -> NDArray[np.uint8]:
        """An RGB image, top row first. A draft goes without antialiasing and dark hollows if they are slow."""
        gl, (width, height) = self._gl, size
        multisampled, resolved, colors_only = self._framebuffers(size)
        target = resolved if draft and self._on_software else multisampled
        target.use()
        target.clear(*BACKGROUND, 1.0)
        gl.enable_only(gl.DEPTH_TEST | gl.PROGRAM_POINT_SIZE)
        self._set(view=tuple(camera.view().T.flat), projection=tuple(camera.projection(width / height).T.flat))
        self._set(point_pixels=display.point_pixels, pixels_per_unit=height / 2 / math.tan(HALF_FIELD_OF_VIEW))
        self._spare, self._buffers = self._spare | self._buffers, {}
        for part in scene.parts if scene else ():
            self._draw_part(part, display)
        if scene and scene.vector_lines is not None:
            self._draw(gl.LINES, {"position": scene.vector_lines}, shaders.UNLIT, VECTOR)
        if display.grid:
            self._draw_grid(camera)
        while self._spare:
            self._spare.popitem()[1][1].release()
        if target is not resolved:
            self._finish()
            self._resolve(target, resolved)
            if scene and scene.has_particles:
                colors_only.use()
                gl.enable_only(gl.BLEND)
                resolved.depth_attachment.use()
                self._screen.render()
        self._finish()
        pixels = np.frombuffer(resolved.read(components=4), dtype=np.uint8).reshape(height, width, 4)
        return np.ascontiguousarray(pixels[::-1, :, :3])

    def _resolve(self, source: Any, target: Any) -> None:
        if self._library is None or not self._on_software:
            self._gl.copy_framebuffer(target, source)
            return
        target.use()
        self._library.glBindFramebuffer(_READ_FRAMEBUFFER, source.glo)
        self._library.glBlitFramebuffer(0, 0, *source.size, 0, 0, *target.size, _COLOR_AND_DEPTH, self._gl.NEAREST)
        target.use()

    def _framebuffers(self, size: tuple[int, int]) -> list[Any]:
        if not self._targets or self._targets[0].size != size:
            for part in self._targets:
                part.release()
            gl, samples = self._gl, min(4, self._gl.max_samples)
            fine = gl.renderbuffer(size, samples=samples), gl.depth_renderbuffer(size, samples=samples)
            colors, depths = gl.renderbuffer(size), gl.depth_texture(size)
            depths.compare_func, depths.filter = "", (gl.NEAREST, gl.NEAREST)
            depths.repeat_x = depths.repeat_y = False
            framebuffers = gl.framebuffer(*fine), gl.framebuffer(colors, depths), gl.framebuffer(colors)
            self._targets = [*framebuffers, *fine, colors, depths]
        return self._targets[:3]

    def _draw_part(self, part: Part, display: Display) -> None:
        gl, drawable, draw = self._gl, part.drawable, partial(self._draw, copies=part.copies)
        shaded, style, normals = drawable.has_faces and display.shaded, shaders.FLAT, None
        if shaded and display.normals and drawable.normals is not None:
            style, normals = shaders.STORED, drawable.normals
        elif shaded and display.smooth:
            style, normals = shaders.SMOOTH, drawable.smooth_normals
        arrays = {"position": drawable.positions, "normal": normals, "color": drawable.colors, "width": drawable.widths}
        if shaded:
            gl.disable(gl.BLEND)
            draw(gl.TRIANGLES, arrays, style, SURFACE, drawable.triangles)
        gl.enable(gl.BLEND)
        if drawable.has_faces and (display.wireframe or not drawable.triangles.size):
            if shaded and drawable.triangles.size:
                draw(gl.LINES, {"position": drawable.positions}, shaders.UNLIT, WIRE_ON_SURFACE, drawable.edges, 0.6)
            else:
                draw(gl.LINES, arrays, shaders.UNLIT, WIRE, drawable.edges)
        if drawable.curve_positions is not None:
            strands = {"position": drawable.curve_positions, "color": drawable.curve_colors}
            gl.line_width = max(display.point_pixels / 3, 1.0)
            draw(gl.LINES, strands, shaders.UNLIT, CURVE, drawable.curve_segments)
            gl.line_width = 1.0
        if display.points or len(drawable.loose_points) == len(drawable.points):
            draw(gl.POINTS, arrays, _BALLS, PARTICLE)
        else:
            draw(gl.POINTS, arrays, _BALLS, PARTICLE, drawable.loose_points)
        if part.outline is not None:
            draw(gl.LINES, {"position": part.outline}, shaders.UNLIT, OUTLINE, opacity=0.6)

    def _draw_grid(self, camera: Camera) -> None:
        step = 10 ** math.floor(math.log10(camera.distance / 2.5))
        level = camera.level_axes()
        target = level @ camera.target
        x, _, z = (round(part / step) * step for part in target)
        reach = GRID_CELLS * step
        offsets = np.linspace(-reach, reach, 2 * GRID_CELLS + 1)
        lines = [(x + at, 0, z + end) for at in offsets for end in (-reach, reach)]
        lines += [(x + end, 0, z + at) for at in offsets for end in (-reach, reach)]
        centre = camera.view() @ np.append((target * (1, 0, 1)) @ level, 1)
        self._set(fade_centre=tuple(centre[:3]), fade_radius=min(reach, camera.distance * 1.5))
        self._gl.enable(self._gl.BLEND)
        for ends, color, opacity in (
            ([(x - reach, 0, 0), (x + reach, 0, 0)], (0.85, 0.35, 0.38), 0.7),
            ([(0, 0, z - reach), (0, 0, z + reach)], (0.45, 0.72, 0.38) if camera.z_up else (0.35, 0.55, 0.9), 0.7),
            (lines, (0.6, 0.63, 0.7), 0.2),
        ):
            places = (np.array(ends) @ level).astype(np.float32)
            self._draw(self._gl.LINES, {"position": places}, shaders.FADING, color, opacity=opacity)

    def _upload(self, array: NDArray[Any] | wp.array) -> Any:
        """An array that was in the last picture too keeps its buffer."""
        if id(array) not in self._buffers:
            kept = self._spare.pop(id(array), None)
            values = array.numpy() if isinstance(array, wp.array) else array
            self._buffers[id(array)] = kept or (array, self._gl.buffer(np.ascontiguousarray(values)))
        return self._buffers[id(array)][1]

    def _set(self, **uniforms: object) -> None:
        for program in (self._program, self._balls, self._hollows):
            for name, value in uniforms.items():
                if (uniform := program.get(name, None)) is not None:
                    uniform.value = value

    def _draw(
        self,
        mode: int,
        arrays: Mapping[str, NDArray[Any] | None],
        style: int,
        color: tuple[float, float, float],
        indices: NDArray[Any] | wp.array | None = None,
        opacity: float = 1.0,
        copies: Copies | None = None,
    ) -> None:
        given = {name: array for name, array in arrays.items() if array is not None}
        if not given["position"].size or (indices is not None and not indices.size):
            return
        biases = {shaders.UNLIT: 0.001, shaders.FADING: -0.002, _BALLS: 0.0 if "width" in given else 0.003}
        program = self._balls if style == _BALLS else self._program
        self._set(
            style=style,
            plain_color=color,
            opacity=opacity,
            has_colors="color" in given,
            has_widths="width" in given,
            is_copied=copies is not None,
            depth_bias=biases.get(style, 0.0),
        )
        layout = [(self._upload(array), "1f" if name == "width" else "3f", name) for name, array in given.items()]
        index_buffer = None if indices is None else self._upload(indices)
        total = len(given["position"]) if index_buffer is None else index_buffer.size // 4
        vertex_array = self._gl.vertex_array(program, layout, index_buffer=index_buffer, skip_errors=True)
        batch = BATCH_VERTICES if self._on_software or copies is None else 1000 * BATCH_VERTICES
        count, at_once = 1 if copies is None else len(copies.matrices), max(batch // total, 1)
        for start in range(0, count, at_once):
            if copies:
                self._bind_copies(vertex_array, copies, start)
            for first in range(0, total, batch):
                vertex_array.render(mode, min(batch, total - first), first, min(at_once, count - start))
                if self._on_software and count * total > batch:
                    self._finish()
        vertex_array.release()

    def _bind_copies(self, vertex_array: Any, copies: Copies, start: int) -> None:
        first_row, color = (vertex_array.program[name].location for name in ("placement", "copy_color"))
        matrices, colors = self._upload(copies.matrices), self._upload(copies.colors)
        for row in range(4):
            vertex_array.bind(first_row + row, "f", matrices, "4f", offset=64 * start + 16 * row, stride=64, divisor=1)
        vertex_array.bind(color, "f", colors, "4f", offset=16 * start, stride=16, divisor=1)
