! A master and its workers, through the module mpi, or with -DF08 through mpi_f08.
program farm
  use iso_c_binding, only: c_int
  use iso_fortran_env, only: int64
#ifdef F08
  use mpi_f08
#define SOURCE status%MPI_SOURCE
#else
  use mpi
#define SOURCE status(MPI_SOURCE)
#endif
  implicit none
  interface
    integer(c_int) function usleep(microseconds) bind(c)
      import :: c_int
      integer(c_int), value :: microseconds
    end function
  end interface
#ifdef F08
  type(MPI_Status) :: status
  type(MPI_Request) :: requests(2)
#else
  integer :: status(MPI_STATUS_SIZE), requests(2)
#endif
  integer, parameter :: each = 16
  integer, asynchronous :: first, second
  integer :: rank, ranks, i, which, code
  integer(int64) :: now, seen = 0
  logical :: found

  call MPI_Init(code)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, code)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, code)
  do i = 1, merge(each, 0, rank > 0)
    call system_clock(now)
    code = usleep(int(mod(now, 499_int64)))
    call MPI_Send(rank, 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, code)
  end do
  do i = 1, merge(each * (ranks - 1) / 4, 0, rank == 0)
    call MPI_Recv(first, 1, MPI_INTEGER, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, status, code)
    call see(SOURCE)
    found = .false.
    do while (.not. found)
      call MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, found, status, code)
      call see(0)
    end do
    call MPI_Recv(first, 1, MPI_INTEGER, SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, code)
    call see(first)
    call MPI_Irecv(first, 1, MPI_INTEGER, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, requests(1), code)
    call MPI_Irecv(second, 1, MPI_INTEGER, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, requests(2), code)
    call MPI_Waitany(2, requests, which, status, code)
    call see(which)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, code)
    call see(10 * first + second)
  end do
  if (rank == 0) print '(a, 1x, i0)', 'farm', seen
  call MPI_Finalize(code)

contains
  subroutine see(outcome)
    integer, intent(in) :: outcome
    seen = mod(seen * 1009 + outcome + 1, 1000000007_int64)
  end subroutine
end program
