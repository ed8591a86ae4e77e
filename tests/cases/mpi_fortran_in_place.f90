! what: MPI_IN_PLACE, MPI_STATUS_IGNORE, one-based Waitany indices and a string argument through
!   both the mpi and mpi_f08 modules
! build: mpif90.openmpi -O2 -g -fno-inline -fno-ipa-cp -J {dir} {src} -o {exe}
! ranks: 2
! calls: old_binding=20 new_binding=20
! exit: 0
subroutine old_binding(rank, bad) bind(c, name="old_binding")
  use mpi
  use iso_c_binding, only: c_int
  implicit none
  integer(c_int) :: rank, bad
  integer :: v(4), req(2), idx, length, ierr
  character(len=MPI_MAX_OBJECT_NAME) :: name
  v = rank + 1
  call MPI_Allreduce(MPI_IN_PLACE, v, 4, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierr)
  if (any(v /= 3)) bad = bad + 1
  req(1) = MPI_REQUEST_NULL
  call MPI_Ibarrier(MPI_COMM_WORLD, req(2), ierr)
  call MPI_Waitany(2, req, idx, MPI_STATUS_IGNORE, ierr)
  call MPI_Comm_get_name(MPI_COMM_WORLD, name, length, ierr)
  if (idx /= 2 .or. name /= "MPI_COMM_WORLD") bad = bad + 1
end subroutine
subroutine new_binding(rank, bad) bind(c, name="new_binding")
  use mpi_f08
  use iso_c_binding, only: c_int
  implicit none
  integer(c_int) :: rank, bad
  integer :: v(2), got
  v = -1
  v(rank + 1) = 10 + rank
  call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, v, 1, MPI_INTEGER, MPI_COMM_WORLD)
  call MPI_Sendrecv(rank, 1, MPI_INTEGER, 1 - rank, 0, got, 1, MPI_INTEGER, 1 - rank, 0, &
                    MPI_COMM_WORLD, MPI_STATUS_IGNORE)
  if (any(v /= [10, 11]) .or. got /= 1 - rank) bad = bad + 1
end subroutine
program in_place
  use mpi_f08
  use iso_c_binding, only: c_int
  implicit none
  abstract interface
    subroutine step(rank, bad) bind(c)
      import :: c_int
      integer(c_int) :: rank, bad
    end subroutine
  end interface
  procedure(step) :: old_binding, new_binding
  integer(c_int) :: rank, bad = 0, i
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  do i = 1, 10
    call old_binding(rank, bad)
    call new_binding(rank, bad)
  end do
  if (rank == 0) print '(a,i0)', "bad=", bad
  call MPI_Finalize()
  if (bad /= 0) stop 1
end program
