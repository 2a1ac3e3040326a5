import runpy
from pathlib import Path

import pytest

import treadle as wp

WORKLOADS = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "workloads.py"))
KERNELS = {name: each for name, each in WORKLOADS.items() if isinstance(each, wp.Kernel)}


@pytest.mark.parametrize("name", KERNELS)
def test_each_benchmark_kernel_assembles(name, assemble):
    ptx = KERNELS[name].ptx(arch=90)
    assert ".target sm_90" in ptx
    assert assemble(ptx, 90).startswith(b"\x7fELF")


def test_products_and_sums_are_not_fused(kernel_of):
    ptx = kernel_of("a: wp.array[float]", "a[0] = a[1] * a[2] + a[3]").ptx()
    assert "mul.rn.f32" in ptx and "add.rn.f32" in ptx and "fma" not in ptx


def test_printing_and_sampling_assemble_for_a_gpu(kernel_of, assemble):
    body = """
    state = wp.rand_init(n)
    print(wp.spatial_matrix(wp.erf(wp.randn(state))), wp.poisson(state, 20.0) > 3, "é")
    wp.expect_near(wp.svd2(wp.mat22(float(n)))[1], wp.curlnoise(state, wp.vec2(0.5)))
    """
    assert assemble(kernel_of("n: int", body).ptx(), 90)


def test_a_tree_is_read_by_wide_read_only_loads(kernel_of, assemble):
    body = "out[0] = wp.mesh_query_ray(mesh, wp.vec3(0.0), wp.vec3(1.0), 9.0).t"
    ptx = kernel_of("mesh: wp.uint64, out: wp.array[float]", body).ptx()
    assert "ld.global.nc.v4" in ptx and "st.global" in ptx
    assert assemble(ptx, 90)
