import copy
import threading
import weakref

import numpy as np
import pytest

import treadle as wp
from treadle.spatial.kernels.mesh import MESHES
from treadle.spatial.table import SLOTS_IN_A_PAGE


@wp.kernel
def read_corner(meshes: wp.array[wp.uint64], out: wp.array[wp.vec3]):
    mesh = meshes[wp.tid()]
    hit = wp.mesh_query_point_no_sign(mesh, wp.vec3(), wp.inf)
    out[wp.tid()] = wp.mesh_eval_position(mesh, hit.face, hit.u, hit.v)


def corners_of(ids):
    out = wp.zeros(len(ids), dtype=wp.vec3)
    wp.launch(read_corner, len(ids), [wp.array(np.array(ids, np.uint64), wp.uint64), out])
    return out.numpy()[:, 0].tolist()


def test_each_thread_can_query_its_own_mesh(mesh_of, tetrahedron):
    meshes = [mesh_of(tetrahedron[: 1 + shift % 4] + shift) for shift in range(20)]
    assert corners_of([mesh.id for mesh in meshes]) == list(range(20))


def test_dead_foreign_and_made_up_ids_are_faults(mesh_of, tetrahedron):
    dead = mesh_of(tetrahedron).id
    heir, grid = mesh_of(tetrahedron), wp.HashGrid(1, 1, 1)
    for id in (dead, grid.id, 0, 1, heir.id + 1, heir.id + 2**40, heir.points.ptr, 2**64 - 1):
        with pytest.raises(wp.KernelError, match="is not the id of a Mesh that is alive"):
            corners_of([heir.id, id])
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.copy(heir)


def test_a_launch_holds_memory_until_it_ends_and_no_longer(vectors):
    host = np.eye(3, dtype=np.float32)
    mesh, memory = wp.Mesh(vectors(host, copy=False), wp.array([0, 1, 2], int)), weakref.ref(host)
    given_to_a_launch = MESHES.on(mesh.device)
    del mesh, host
    assert memory() is not None
    del given_to_a_launch
    assert memory() is None


def test_meshes_come_and_go_on_several_threads(mesh_of, tetrahedron):
    found = {}

    def churn(shift):
        found[shift] = [corners_of([(mesh := mesh_of(tetrahedron + shift)).id] * 3) for _ in range(15)]

    threads = [threading.Thread(target=churn, args=[shift]) for shift in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {shift: [[shift] * 3] * 15 for shift in range(3)}


def test_a_change_packs_only_its_own_page_of_a_long_table(mesh_of, tetrahedron, monkeypatch):
    meshes, packed = {shift: mesh_of(tetrahedron + shift) for shift in range(200)}, []
    for shift in range(60, 140):
        del meshes[shift]
    assert corners_of([mesh.id for mesh in meshes.values()]) == list(meshes)
    pack = MESHES._packed
    monkeypatch.setattr(MESHES, "_packed", lambda entries: packed.extend(entries) or pack(entries))
    meshes[200] = mesh_of(tetrahedron + 200)
    assert corners_of([mesh.id for mesh in meshes.values()]) == list(meshes)
    assert 0 < len(packed) <= SLOTS_IN_A_PAGE
