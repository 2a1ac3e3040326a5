"""Every module of builtins that needs no geometry. Importing one registers what it defines.

Editors and type checkers find `wp.sin` through these imports.
"""

from treadle.builtins import local_arrays  # noqa: F401
from treadle.builtins.atomics import *
from treadle.builtins.complex_numbers import *
from treadle.builtins.constants import *
from treadle.builtins.decompositions import *
from treadle.builtins.error_function import *
from treadle.builtins.exponential import *
from treadle.builtins.language import *
from treadle.builtins.making_values import *
from treadle.builtins.matrices import *
from treadle.builtins.noise import *
from treadle.builtins.primitives import *
from treadle.builtins.printing import *
from treadle.builtins.quaternions import *
from treadle.builtins.random import *
from treadle.builtins.scalar import *
from treadle.builtins.searching import *
from treadle.builtins.tiles.algebra import *
from treadle.builtins.tiles.combining import *
from treadle.builtins.tiles.fourier import *
from treadle.builtins.tiles.making import *
from treadle.builtins.tiles.moving import *
from treadle.builtins.tiles.stacks import *
from treadle.builtins.tiles.viewing import *
from treadle.builtins.transforms import *
from treadle.builtins.trigonometry import *
from treadle.builtins.vectors import *
from treadle.frontend.definitions import BUILTINS

globals().update(BUILTINS)  # A module's own imports, such as the `vector` of `treadle.types`, may have hidden one.
