"""Drawing into an off-screen buffer, for the viewport and for image files alike."""

import ctypes
import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treadle_ui.errors import EditorUnavailable
from treadle_ui.render import shaders
from treadle_ui.render.camera import HALF_FIELD_OF_VIEW, Camera
from treadle_ui.render.drawable import Drawable

BACKGROUND = (0.118, 0.125, 0.145)
SURFACE, WIRE_ON_SURFACE, WIRE, VECTOR = (0.76, 0.78, 0.82), (0.05, 0.06, 0.08), (0.7, 0.75, 0.82), (1.0, 0.72, 0.25)
PARTICLE, OUTLINE = (0.45, 0.72, 1.0), (0.85, 0.55, 0.94)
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
        self._buffers: dict[str, tuple[NDArray[Any], Any]] = {}
        self._on_software = any(name in self._gl.info["GL_RENDERER"] for name in ("llvmpipe", "softpipe"))
        # A software rasteriser is slow to finish and to resolve. ctypes lets go of the GIL, which moderngl keeps.
        self._library = ctypes.CDLL("libGL.so.1") if sys.platform == "linux" else None
        self._finish = self._library.glFinish if self._library else self._gl.finish

    def close(self) -> None:
        self._gl.release()

    def render(
        self, drawable: Drawable | None, camera: Camera, display: Display, size: tuple[int, int], *, draft: bool = False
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
        if drawable and len(drawable.positions):
            self._draw_geometry(drawable, display)
        if drawable and drawable.outline is not None:
            gl.enable(gl.BLEND)
            ends = {"position": self._upload("outline", drawable.outline)}
            self._draw(gl.LINES, ends, shaders.UNLIT, OUTLINE, opacity=0.6)
        if display.grid:
            self._draw_grid(camera)
        if target is not resolved:
            self._finish()
            self._resolve(target, resolved)
            if drawable and drawable.has_particles:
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

    def _draw_geometry(self, drawable: Drawable, display: Display) -> None:
        gl = self._gl
        has_faces = drawable.topology is not None and drawable.triangles().size > 0
        shaded, style, normals = has_faces and display.shaded, shaders.FLAT, None
        if shaded and display.normals and drawable.normals is not None:
            style, normals = shaders.STORED, drawable.normals
        elif shaded and display.smooth:
            style, normals = shaders.SMOOTH, drawable.smooth_normals
        arrays = {"position": drawable.positions, "normal": normals, "color": drawable.colors, "width": drawable.widths}
        buffers = {name: self._upload(name, array) for name, array in arrays.items() if array is not None}
        if shaded:
            self._draw(gl.TRIANGLES, buffers, style, SURFACE, self._upload("triangles", drawable.triangles()))
        gl.enable(gl.BLEND)
        if drawable.topology and (display.wireframe or not has_faces):
            edges = self._upload("edges", drawable.edges())
            if shaded:
                self._draw(gl.LINES, {"position": buffers["position"]}, shaders.UNLIT, WIRE_ON_SURFACE, edges, 0.6)
            else:
                self._draw(gl.LINES, buffers, shaders.UNLIT, WIRE, edges)
        if display.points or not has_faces:
            self._draw(gl.POINTS, buffers, _BALLS, PARTICLE)
        elif drawable.topology and drawable.loose_points.size:
            self._draw(gl.POINTS, buffers, _BALLS, PARTICLE, self._upload("loose", drawable.loose_points))
        if drawable.vector_lines is not None:
            self._draw(gl.LINES, {"position": self._upload("vectors", drawable.vector_lines)}, shaders.UNLIT, VECTOR)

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
            buffer = self._upload("grid", (np.array(ends) @ level).astype(np.float32))
            self._draw(self._gl.LINES, {"position": buffer}, shaders.FADING, color, opacity=opacity)

    def _upload(self, slot: str, array: NDArray[Any]) -> Any:
        """The slot's buffer, refilled only when it is given another array."""
        held, buffer = self._buffers.get(slot, (None, None))
        if held is not array:
            if buffer is not None:
                buffer.release()
            buffer = self._gl.buffer(array)
            self._buffers[slot] = (array, buffer)
        return buffer

    def _set(self, **uniforms: object) -> None:
        for program in (self._program, self._balls, self._hollows):
            for name, value in uniforms.items():
                if (uniform := program.get(name, None)) is not None:
                    uniform.value = value

    def _draw(
        self,
        mode: int,
        buffers: dict[str, Any],
        style: int,
        color: tuple[float, float, float],
        indices: Any = None,
        opacity: float = 1.0,
    ) -> None:
        biases = {shaders.UNLIT: 0.001, shaders.FADING: -0.002, _BALLS: 0.0 if "width" in buffers else 0.003}
        program = self._balls if style == _BALLS else self._program
        self._set(
            style=style,
            plain_color=color,
            opacity=opacity,
            has_colors="color" in buffers,
            has_widths="width" in buffers,
            depth_bias=biases.get(style, 0.0),
        )
        layout = [(buffer, "1f" if name == "width" else "3f", name) for name, buffer in buffers.items()]
        vertex_array = self._gl.vertex_array(program, layout, index_buffer=indices, skip_errors=True)
        total = vertex_array.vertices
        for first in range(0, total, BATCH_VERTICES):
            vertex_array.render(mode, vertices=min(BATCH_VERTICES, total - first), first=first)
            if self._on_software and first + BATCH_VERTICES < total:
                self._finish()
        vertex_array.release()
