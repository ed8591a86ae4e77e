! Coarrays that go on until a file "stop" appears, with an old one and a new one each step.
program images
  implicit none
  integer, save :: board(8)[*]
  integer, allocatable :: fresh(:)[:]
  integer :: step, next, ends
  logical :: found
  next = mod(this_image(), num_images()) + 1
  do step = 1, huge(step) - 1
    allocate (fresh(4)[*])
    board(3)[next] = step
    fresh(2)[next] = step
    sync all
    if (board(3) /= step .or. fresh(2) /= step) error stop 3
    deallocate (fresh)
    inquire (file="stop", exist=found)
    ends = merge(1, 0, found)
    call co_max(ends)
    if (ends == 1) exit
    if (step == 2 .and. this_image() == 1) then
      print '(a)', "running"
      flush (6)
    end if
  end do
end program
