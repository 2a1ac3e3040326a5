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
    weight = inputs.selectionWeights[i] if len(inputs.selectionWeights) > 0 else 1.0
    looks = inputs.target != 0 and weight > 0.0
    if looks and inputs.direction == wp.vec3():
        near = wp.mesh_query_point_no_sign(inputs.target, point, reach)
        found, face, u, v = near.result, near.face, near.u, near.v
    elif looks:
        for way in range(wp.where(inputs.bothWays, 2, 1)):
            ray = wp.mesh_query_ray(inputs.target, point, wp.normalize(inputs.direction) * float(1 - 2 * way), reach)
            if ray.result:
                found, face, u, v, reach = True, ray.face, ray.u, ray.v, ray.t

    if found:
        goal = wp.mesh_eval_position(inputs.target, face, u, v)
        goal += inputs.offset * wp.mesh_eval_face_normal(inputs.target, face)
        is_weighed = len(inputs.influence) > 0 or len(inputs.selectionWeights) > 0
        if len(inputs.influence) > 0:
            weight *= inputs.influence[i]
        point = wp.lerp(point, goal, weight) if is_weighed else goal
    outputs.points[i] = point
    outputs.hit[i] = found
