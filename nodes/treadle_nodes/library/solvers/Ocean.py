"""A wind-driven sea, as a sum of Gerstner waves."""

import treadle as wp
from treadle_ogn import Inputs, Outputs

GRAVITY = 9.81


@wp.func
def energy_beyond(wavenumber: float, wind: float):
    """The variance of height in all longer waves, by the spectrum of Pierson and Moskowitz."""
    scale = wind * wind / GRAVITY
    return 0.0081 / (4.0 * 0.74) * scale * scale * wp.exp(-0.74 / (wavenumber * wavenumber * scale * scale))


@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    i = wp.tid()
    point, wind = inputs.points[i], wp.max(inputs.windSpeed, 0.01)
    shift, along_x, along_z = wp.vec3(), wp.vec3(1.0, 0.0, 0.0), wp.vec3(0.0, 0.0, 1.0)

    # Each wave carries the energy of one band, and the bands are even in the logarithm of the wavelength.
    lowest = 0.3 * GRAVITY / (wind * wind)
    highest = wp.max(2.0 * wp.PI / wp.max(inputs.shortestWave, 1.0e-6), lowest)
    band = wp.log(highest / lowest) / float(inputs.waves)
    for wave in range(inputs.waves):
        random = wp.rand_init(inputs.seed, wave)
        low = lowest * wp.exp(band * float(wave))
        energy = energy_beyond(low * wp.exp(band), wind) - energy_beyond(low, wind)
        amplitude = inputs.scale * wp.sqrt(2.0 * wp.max(energy, 0.0))
        wavenumber = low * wp.exp(band * wp.randf(random))
        angle = wp.radians(inputs.windDirection + inputs.spread * (wp.randf(random) - wp.randf(random)))
        heading = wp.vec3(wp.cos(angle), 0.0, wp.sin(angle))
        turns = wp.float64(wp.sqrt(GRAVITY * wavenumber) / (2.0 * wp.PI)) * inputs.time
        phase = wavenumber * wp.dot(heading, point) + 2.0 * wp.PI * (wp.randf(random) - float(wp.frac(turns)))

        sine, cosine, up = wp.sin(phase), wp.cos(phase), wp.vec3(0.0, amplitude, 0.0)
        sideways = inputs.choppiness * amplitude * heading
        shift += cosine * up - sine * sideways
        slope = -wavenumber * (sine * up + cosine * sideways)
        along_x += heading.x * slope
        along_z += heading.z * slope

    normal = wp.cross(along_z, along_x)
    outputs.points[i] = point + shift
    outputs.normals[i] = wp.normalize(normal)
    outputs.foam[i] = wp.clamp(1.0 - normal.y, 0.0, 1.0)
