"""A turntable camera."""

import math
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

Point = tuple[float, float, float]
Matrix = NDArray[np.float64]

HALF_FIELD_OF_VIEW = math.radians(17.5)
FILL = 0.94  # How much of the picture a framed box may take.
_Y_TO_Z = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])


@dataclass(frozen=True)
class Camera:
    target: Point = (0.0, 0.0, 0.0)
    distance: float = 5.0
    yaw: float = math.radians(30)
    pitch: float = math.radians(22)
    z_up: bool = False

    def level_axes(self) -> Matrix:
        """Rows: the world's directions to the right, upwards and to the front."""
        return _Y_TO_Z if self.z_up else np.eye(3)

    def axes(self) -> Matrix:
        """Rows: right, up, and from the target towards the eye."""
        level = math.cos(self.pitch)
        back = np.array([math.sin(self.yaw) * level, math.sin(self.pitch), math.cos(self.yaw) * level])
        right = np.array([math.cos(self.yaw), 0.0, -math.sin(self.yaw)])
        axes: Matrix = np.stack([right, np.cross(back, right), back]) @ self.level_axes()
        return axes

    def view(self) -> Matrix:
        matrix = np.eye(4)
        matrix[:3, :3] = axes = self.axes()
        matrix[:3, 3] = -axes @ (np.array(self.target) + self.distance * axes[2])
        return matrix

    def projection(self, aspect: float) -> Matrix:
        near, far = self.distance / 100, self.distance * 200
        focal = 1 / math.tan(HALF_FIELD_OF_VIEW)
        matrix = np.diag([focal / aspect, focal, (far + near) / (near - far), 0.0])
        matrix[2, 3], matrix[3, 2] = 2 * far * near / (near - far), -1.0
        return matrix

    def orbited(self, yaw: float, pitch: float) -> "Camera":
        return replace(self, yaw=self.yaw + yaw, pitch=min(max(self.pitch + pitch, -math.pi / 2), math.pi / 2))

    def panned(self, right: float, up: float) -> "Camera":
        """Move the picture by fractions of its height."""
        axes = self.axes()
        height = 2 * self.distance * math.tan(HALF_FIELD_OF_VIEW)
        x, y, z = np.array(self.target) - height * (right * axes[0] + up * axes[1])
        return replace(self, target=(float(x), float(y), float(z)))

    def zoomed(self, factor: float) -> "Camera":
        return replace(self, distance=min(max(self.distance / factor, 1e-6), 1e12))

    def framing(self, low: Point, high: Point, aspect: float) -> "Camera":
        """Look from the same direction at the whole of a box."""
        x, y, z = ((a + b) / 2 for a, b in zip(low, high, strict=True))
        corners = (np.array(list(product(*zip(low, high, strict=True)))) - (x, y, z)) @ self.axes().T
        slopes = math.tan(HALF_FIELD_OF_VIEW) * FILL * np.array([aspect, 1.0])
        distance = float((np.abs(corners[:, :2]) / slopes + corners[:, 2:]).max())
        return replace(self, target=(x, y, z), distance=max(distance, math.dist(low, high)) or 3.0)
