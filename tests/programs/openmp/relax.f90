! OpenMP from Fortran: a module procedure, a dynamic loop, a named critical and both kinds of lock.
module grid
  use omp_lib
  implicit none
  integer(omp_lock_kind) :: simple
  integer(omp_nest_lock_kind) :: nestable
contains
  subroutine relax(n, total)
    integer, intent(in) :: n
    integer, intent(inout) :: total(3)
    integer :: i
    !$omp parallel num_threads(2)
    !$omp do schedule(dynamic, 5)
    do i = 1, n
      !$omp critical (tally)
      total(1) = total(1) + i
      !$omp end critical (tally)
      call omp_set_lock(simple)
      total(2) = total(2) + i
      call omp_unset_lock(simple)
      call omp_set_nest_lock(nestable)
      if (omp_test_nest_lock(nestable) == 2) total(3) = total(3) + i
      call omp_unset_nest_lock(nestable)
      call omp_unset_nest_lock(nestable)
    end do
    !$omp end do
    !$omp end parallel
  end subroutine
end module

program main
  use grid
  implicit none
  integer :: total(3), round
  total = 0
  call omp_init_lock(simple)
  call omp_init_nest_lock(nestable)
  do round = 1, 2
    call relax(50, total)
  end do
  if (.not. omp_test_lock(simple)) error stop
  call omp_unset_lock(simple)
  if (any(total /= 2550)) error stop
  print '(a)', 'ok'
end program
