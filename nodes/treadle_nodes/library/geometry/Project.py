"""Move points onto a mesh."""

import treadle as wp
from treadle_ogn import Inputs, Outputs


@wp.kernel
def compute(inputs: Inputs, outputs: Outputs) -> None:
    i = wp.tid()
    count = len(inputs.points)
    assert len(inputs.influence) == 0 or len(inputs.influence) == count, "influence needs one value for each point"

    point = inputs.points[i]
    reach = wp.where(inputs.maxDistance > 0.0, inputs.maxDistance, wp.inf)
    found, face, u, v = False, 0, 0.0, 0.0
    if inputs.target != 0 and inputs.direction == wp.vec3():
        near = wp.mesh_query_point_no_sign(inputs.target, point, reach)
        found, face, u, v = near.result, near.face, near.u, near.v
    elif inputs.target != 0:
        for way in range(wp.where(inputs.bothWays, 2, 1)):
            ray = wp.mesh_query_ray(inputs.target, point, wp.normalize(inputs.direction) * float(1 - 2 * way), reach)
            if ray.result:
                found, face, u, v, reach = True, ray.face, ray.u, ray.v, ray.t

    if found:
        goal = wp.mesh_eval_position(inputs.target, face, u, v)
        goal += inputs.offset * wp.mesh_eval_face_normal(inputs.target, face)
        point = wp.lerp(point, goal, inputs.influence[i]) if len(inputs.influence) > 0 else goal
    outputs.points[i] = point
    outputs.hit[i] = found
