"""Points that fly alone, under gravity and the drag of the air, and bounce."""

import treadle as wp
from treadle_nodes.library.solvers import state
from treadle_nodes.library.solvers.fluids.moving import MovingParticles, count_substeps
from treadle_nodes.library.solvers.fluids.walls import move_particles
from treadle_nodes.library.solvers.forces import mean_acceleration
from treadle_nodes.library.solvers.spaces import Space, to_world
from treadle_ogn import Context, GraphError, Inputs, Outputs

LONGEST_SUBSTEP = 1.0 / 240.0


@wp.struct
class Air:
    wind: wp.vec3
    turbulence: float
    eddy_size: float
    time: float
    has_volume: bool
    volume: wp.uint64


@wp.kernel
def find_winds(space: Space, air: Air, places: wp.array[wp.vec3], winds: wp.array[wp.vec3]):
    i = wp.tid()
    point, wind = to_world(space, places[i]), air.wind
    if air.turbulence > 0.0:
        wind += air.turbulence * wp.curlnoise(
            wp.rand_init(1), (point - air.time * air.wind) / air.eddy_size + wp.vec3(air.time)
        )
    if air.has_volume:
        wind += wp.volume_sample_v(air.volume, wp.volume_world_to_index(air.volume, point), wp.Volume.LINEAR)
    winds[i] = wind


@wp.kernel
def fly(
    gravity: wp.vec3,
    accelerations: wp.array[wp.vec3],
    pulls: wp.array[wp.vec4],
    drag: float,
    winds: wp.array[wp.vec3],
    delays: wp.array[float],
    until: float,
    seconds: float,
    cell: float,
    velocities: wp.array[wp.vec3],
    moves: wp.array[wp.vec3],
):
    """Plan one substep's move. The velocity is exact for any drag, while the forces stay the same."""
    i = wp.tid()
    velocity, alive = velocities[i], wp.clamp(until - delays[i], 0.0, seconds)
    pull = pulls[i] + wp.vec4(gravity + accelerations[i] + drag * winds[i], drag)
    change = alive * mean_acceleration(pull, velocity, alive)
    velocities[i], moves[i] = velocity + change, (velocity + 0.5 * change) * (alive / cell)


KERNELS = (find_winds, fly, move_particles)


def compute(inputs: Inputs, outputs: Outputs, context: Context) -> None:
    if state.is_idle(inputs, outputs, context):
        return
    particles, duration = MovingParticles(inputs, context), inputs.deltaSeconds
    collider, places, velocities, cell = particles.collider, particles.places, particles.velocities, particles.cell
    count_substeps({"the collider's speed": collider.sweep})
    count = count_substeps({"this length of time": duration / LONGEST_SUBSTEP})
    seconds = duration / count
    accelerations = state.per_point(inputs.geometry, "accelerations", wp.vec3, context.device)
    particles.walls.bounce = inputs.bounce
    particles.walls.least_bounce = 4.0 * seconds * (particles.weight + state.longest(accelerations, "accelerations"))
    particles.look_ahead(duration)
    volume = inputs.air.volumes.get("velocity")
    if volume is not None and volume.dtype is not wp.vec3:
        raise GraphError("the volume 'velocity' must hold float[3]", key="inputs.air")
    volume = volume and state.volume_on(volume, context.device)
    air = Air(inputs.wind, inputs.turbulence, inputs.eddySize, 0.0, volume is not None, volume.id if volume else 0)
    winds = wp.zeros_like(places)
    for substep in range(count):
        now, until = substep * seconds, (substep + 1) * seconds
        if inputs.drag > 0.0 and substep % 2 == 0:
            air.time = context.time - duration + now if inputs.turbulence else 0.0
            particles.run(find_winds, particles.space, air, places, winds)
        if particles.forces or substep == 0:
            pulls = particles.forces.pulls(places, now + 0.5 * seconds)
        forces = (inputs.gravity, accelerations, pulls, inputs.drag, winds)
        particles.run(fly, *forces, particles.delays, until, seconds, cell, velocities, particles.moves)
        particles.move(now, until)
    outputs.geometry = particles.geometry()
