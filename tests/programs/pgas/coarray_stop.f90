! The second image ends the job while the first waits.
program coarray_stop
  implicit none
  integer :: value[*]

  value = 0
  sync all
  value[1] = 1
  sync all
  if (this_image() == 2) error stop 7
  sync all
end program
