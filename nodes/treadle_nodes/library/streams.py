"""A separate series of random numbers for each use, so that nodes with one seed do not draw the same ones."""

import treadle as wp

PLACES, JITTER, BIRTHS, VALUES, SPRAY = 1, 2, 3, 4, 5


@wp.func
def random_state(use: int, seed: int, index: int) -> wp.uint32:
    state = wp.rand_init(seed, use)
    return wp.rand_init(wp.randi(state), index)
