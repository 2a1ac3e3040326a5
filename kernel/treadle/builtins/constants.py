"""The constants that kernels and plain Python have as `wp.pi` or `wp.PI`."""

import math

PI = pi = math.pi
HALF_PI = half_pi = math.pi / 2
TAU = tau = math.tau
E = e = math.e
LOG2E = log2e = 1 / math.log(2)
LOG10E = log10e = math.log10(math.e)
LN2 = ln2 = math.log(2)
LN10 = ln10 = math.log(10)
PHI = phi = (1 + math.sqrt(5)) / 2
INF = inf = math.inf
NAN = nan = math.nan
