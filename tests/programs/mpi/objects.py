"""Two ranks swap objects and buffers through mpi4py, which loads the library late."""

from mpi4py import MPI

world = MPI.COMM_WORLD
peer = 1 - world.Get_rank()
for size in range(1, 6):
    request = world.isend("x" * 100 * size, peer, tag=1)
    assert world.recv(source=MPI.ANY_SOURCE, tag=1) == "x" * 100 * size
    request.wait()
    world.Sendrecv(bytes(size), peer, 2, bytearray(size), peer, 2)
world.Barrier()
