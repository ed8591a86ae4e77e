! MPI from Fortran that goes on until a file "stop" appears. A message's size tells its number.
program ring
  use mpi
  implicit none
  integer :: copy, rank, ranks, step, failure, ours(100), theirs(100)
  logical :: found, ends
  ours = 0
  call MPI_Init(failure)
  call MPI_Comm_dup(MPI_COMM_WORLD, copy, failure)
  call MPI_Comm_rank(copy, rank, failure)
  call MPI_Comm_size(copy, ranks, failure)
  do step = 1, huge(step) - 1
    call MPI_Sendrecv(ours, mod(step, 97) + 1, MPI_INTEGER, mod(rank + 1, ranks), 5, theirs, 100, &
                      MPI_INTEGER, mod(rank + ranks - 1, ranks), 5, copy, MPI_STATUS_IGNORE, failure)
    inquire (file="stop", exist=found)
    call MPI_Allreduce(found, ends, 1, MPI_LOGICAL, MPI_LOR, copy, failure)
    if (ends) exit
    if (step == 2 .and. rank == 0) then
      print '(a)', "running"
      flush (6)
    end if
  end do
  call MPI_Finalize(failure)
end program
