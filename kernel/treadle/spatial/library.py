"""Every module of builtins that query geometry, as in `treadle.builtins.library`."""

from treadle.spatial.kernels.bvh import *
from treadle.spatial.kernels.hash_grid import *
from treadle.spatial.kernels.mesh import *
from treadle.spatial.kernels.mesh_derivatives import *
from treadle.spatial.kernels.mesh_points import *
from treadle.spatial.kernels.mesh_rays import *
from treadle.spatial.kernels.tiled_queries import *
from treadle.spatial.kernels.triangles import *
from treadle.spatial.kernels.volume import *
