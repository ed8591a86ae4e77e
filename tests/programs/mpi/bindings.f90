! The same calls through each of Fortran's three bindings, on two ranks. Gatherv and Alltoallw make
! a binding ask for the communicator's size, and a strided section makes it build a datatype.
subroutine with_header(bad)
  implicit none
  include "mpif.h"
  integer :: bad, rank, ranks, ierr, request(2), got(4), sent(4), counts(2), places(2)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierr)
  sent = rank
  counts = 1
  places = [0, 1]
  call MPI_Irecv(got, 4, MPI_INTEGER, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, request(1), ierr)
  call MPI_Isend(sent, 1, MPI_INTEGER, 1 - rank, 1, MPI_COMM_WORLD, request(2), ierr)
  call MPI_Waitall(2, request, MPI_STATUSES_IGNORE, ierr)
  call MPI_Gatherv(sent, 1, MPI_INTEGER, got, counts, places, MPI_INTEGER, 0, MPI_COMM_WORLD, ierr)
  call MPI_Allreduce(MPI_IN_PLACE, sent, 4, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierr)
  if (any(sent /= 1) .or. ranks /= 2) bad = bad + 1
end subroutine

subroutine with_module(bad)
  use mpi
  implicit none
  integer :: bad, rank, ranks, ierr, request(2), got(4), sent(4), counts(2), places(2)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierr)
  sent = rank
  counts = 1
  places = [0, 1]
  call MPI_Irecv(got, 4, MPI_INTEGER, MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, request(1), ierr)
  call MPI_Isend(sent, 2, MPI_INTEGER, 1 - rank, 2, MPI_COMM_WORLD, request(2), ierr)
  call MPI_Waitall(2, request, MPI_STATUSES_IGNORE, ierr)
  call MPI_Gatherv(sent, 1, MPI_INTEGER, got, counts, places, MPI_INTEGER, 0, MPI_COMM_WORLD, ierr)
  call MPI_Allreduce(MPI_IN_PLACE, sent, 4, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierr)
  if (any(sent /= 1) .or. ranks /= 2) bad = bad + 1
end subroutine

subroutine with_f08(bad)
  use mpi_f08
  implicit none
  integer :: bad, rank, ranks, got(8), sent(4), counts(2), places(2)
  type(MPI_Request) :: request(2)
  type(MPI_Datatype) :: types(2)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  sent = rank
  counts = 1
  places = [0, 4]
  types = MPI_INTEGER
  call MPI_Irecv(got, 4, MPI_INTEGER, MPI_ANY_SOURCE, 3, MPI_COMM_WORLD, request(1))
  call MPI_Isend(sent, 3, MPI_INTEGER, 1 - rank, 3, MPI_COMM_WORLD, request(2))
  call MPI_Waitall(2, request, MPI_STATUSES_IGNORE)
  call MPI_Alltoallw(sent, counts, places, types, got, counts, places, types, MPI_COMM_WORLD)
  call MPI_Allreduce(MPI_IN_PLACE, sent, 4, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  call MPI_Bcast(got(1:8:2), 4, MPI_INTEGER, 0, MPI_COMM_WORLD)
  if (any(sent /= 1) .or. ranks /= 2) bad = bad + 1
end subroutine

program bindings
  use mpi_f08
  implicit none
  integer :: bad = 0
  call MPI_Init()
  call with_header(bad)
  call with_module(bad)
  call with_f08(bad)
  call MPI_Finalize()
  if (bad /= 0) stop 1
end program
