! Two ranks, each with four columns of an 8 by 8 array, work on each other's. Debian's Global Arrays
! has integers of 8 bytes.
program ga_fortran
  use mpi_f08, only: MPI_Init, MPI_Finalize
  implicit none
  integer(8), parameter :: double = 1013, one = 1, eight = 8
  integer(8), external :: ga_nodeid
  logical(8), external :: ga_create, ga_destroy
  real(8), external :: ga_ddot
  integer(8) :: field, first
  real(8) :: values(8, 2), total
  integer :: i

  call MPI_Init()
  call ga_initialize()
  if (.not. ga_create(double, eight, eight, 'density', eight, -one, field)) stop 1
  call ga_zero(field)
  first = 4 * (1 - ga_nodeid()) + 2
  values = 1.5d0
  do i = 1, 3
    call ga_put(field, one, eight, first, first + 1, values, eight) ! puts
  end do
  call ga_sync()
  call nga_get(field, [one, first], [eight, first], values, [eight])
  total = ga_ddot(field, field)
  if (ga_nodeid() == 0) print '(2f8.2)', total, values(1, 1)
  if (.not. ga_destroy(field)) stop 2
  call ga_terminate()
  call MPI_Finalize()
end program
