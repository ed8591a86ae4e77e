! One put and one get through mpi_f08, on two ranks.
program mpi_rma
    use mpi_f08
    implicit none
    integer, parameter :: a = MPI_ADDRESS_KIND
    double precision, asynchronous :: cells(10), given(3), taken(1)
    type(MPI_Win) :: window
    integer :: me

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, me)
    cells = 0
    given = 2
    call MPI_Win_create(cells, 80_a, 8, MPI_INFO_NULL, MPI_COMM_WORLD, window) ! cells
    call MPI_Win_fence(0, window)
    if (me == 0) then
        call MPI_Put(given, 3, MPI_DOUBLE_PRECISION, 1, 4_a, 3, MPI_DOUBLE_PRECISION, window)
    else
        call MPI_Get(taken, 1, MPI_DOUBLE_PRECISION, 0, 9_a, 1, MPI_DOUBLE_PRECISION, window)
    end if
    call MPI_Win_fence(0, window)
    if (nint(sum(cells)) /= 6 * me) error stop
    call MPI_Win_free(window)
    call MPI_Finalize()
end program
