! Calls a module procedure 3 times, an external one 5 times and an internal one 7 times.
module physics
  implicit none
  integer, volatile :: total = 0
contains
  subroutine advance()
    total = total + 1
  end subroutine
end module

subroutine smooth()
  use physics
  implicit none
  total = total + 10
end subroutine

program solver
  use physics
  implicit none
  integer :: i
  do i = 1, 7
    if (i <= 3) call advance()
    if (i <= 5) call smooth()
    call tally()
  end do
  print '(i0)', total
contains
  subroutine tally()
    total = total + 100
  end subroutine
end program
