"""Reading a stage at one time, which is asked for only on meeting a value that could differ at another."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from pxr import Usd, UsdGeom

from treadle_ogn.geometry.arrays import Array

# If one of these changes between two samples, their rows are not the same points.
_IDENTITY = ("ids", "faceVertexCounts", "faceVertexIndices", "curveVertexCounts", "protoIndices")


def time_code(stage: Any, frame: float | None, fps: float) -> Any:
    """A stage that gives only its rate of time codes plays at true speed in a graph of `fps`."""
    if frame is None:
        has_start = stage.HasAuthoredTimeCodeRange()
        return Usd.TimeCode(stage.GetStartTimeCode()) if has_start else Usd.TimeCode.EarliestTime()
    if stage.HasAuthoredMetadata("framesPerSecond") and stage.GetFramesPerSecond() > 0:
        frame *= stage.GetTimeCodesPerSecond() / stage.GetFramesPerSecond()
    elif stage.HasAuthoredMetadata("timeCodesPerSecond") and stage.GetTimeCodesPerSecond() > 0:
        frame *= stage.GetTimeCodesPerSecond() / fps
    return Usd.TimeCode(frame)


class Moment(NamedTuple):
    """Between samples that cannot be blended: the earlier one, and how long its velocities have acted."""

    held: Any = None
    seconds: float = 0.0


NOW = Moment()


class Times:
    def __init__(self, ask_time: Callable[[], Any]) -> None:
        self.animated = False
        self._ask_time = ask_time
        self._time = Usd.TimeCode.EarliestTime()
        self._matrices: dict[tuple[Any, Any], Array] = {}

    def at(self, might_vary: bool, moment: Moment = NOW) -> Any:
        if might_vary and not self.animated:
            self.animated, self._time = True, self._ask_time()
        return self._time if moment.held is None else moment.held

    def get(self, attribute: Any, moment: Moment = NOW) -> Any:
        return attribute.Get(self.at(attribute.ValueMightBeTimeVarying(), moment)) if attribute else None

    def moment_of(self, places: Any) -> Moment:
        """For the prim with this attribute of points or positions."""
        if not places or not places.ValueMightBeTimeVarying():
            return NOW
        prim, time = places.GetPrim(), self.at(True).GetValue()
        lower, upper = places.GetBracketingTimeSamples(time) or (time, time)
        if lower == upper:
            return NOW
        velocities = prim.GetAttribute("velocities")
        is_aligned = velocities and velocities.GetBracketingTimeSamples(time)[:1] == (lower,)
        if is_aligned and len(velocities.Get(lower) or ()) == len(places.Get(lower) or ()):
            return Moment(Usd.TimeCode(lower), (time - lower) / prim.GetStage().GetTimeCodesPerSecond())
        marks = filter(None, map(prim.GetAttribute, _IDENTITY))
        return Moment(Usd.TimeCode(lower)) if any(each.Get(lower) != each.Get(upper) for each in marks) else NOW

    def places(self, attribute: Any, moment: Moment) -> Array:
        values = self.get(attribute, moment)
        places = np.zeros((0, 3), np.float32) if values is None else np.array(values)
        rates = (("velocities", moment.seconds), ("accelerations", moment.seconds**2 / 2))
        for name, factor in rates if moment.seconds else ():
            rate = self.get(attribute.GetPrim().GetAttribute(name), moment)
            if rate is not None and np.shape(rate) == places.shape:
                places = places + np.float32(factor) * np.array(rate)
        return places

    def matrix(self, prim: Any, top: Any = None) -> Array:
        """From a prim's space to that of its ancestor `top`, or the world's. USD's matrices are for row vectors."""
        lineage, top_path = [], top and top.GetPath()
        while prim and prim != top and (prim.GetPath(), top_path) not in self._matrices:
            lineage.append(prim)
            prim = prim.GetParent()
        matrix = self._matrices[prim.GetPath(), top_path] if prim and prim != top else np.eye(4)
        for each in reversed(lineage):
            if xformable := UsdGeom.Xformable(each):
                own = np.array(xformable.GetLocalTransformation(self.at(xformable.TransformMightBeTimeVarying())))
                matrix = own if xformable.GetResetXformStack() else own @ matrix
            self._matrices[each.GetPath(), top_path] = matrix
        return matrix
