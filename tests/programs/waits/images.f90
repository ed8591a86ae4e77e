! Waits among two images, for stage.c. Image 1 is the late one.
module patterns
  use iso_c_binding
  use iso_fortran_env
  implicit none
  type(event_type) :: news[*]
  type(lock_type) :: gate[*]
  integer :: datum[*]

  interface
    logical(c_bool) function stage_plays(mode, milliseconds, only, name, rank) bind(C)
      import
      character(c_char) :: mode(*), milliseconds(*), only(*), name(*)
      integer(c_int), value :: rank
    end function
    subroutine stage_waits(line) bind(C)
      import
      integer(c_int), value :: line
    end subroutine
    subroutine slow_image() bind(C)
    end subroutine
    integer(c_int) function stage_ends() bind(C)
      import
    end function
  end interface

contains

  logical function plays(name)
    character(*), intent(in) :: name
    character(32) :: words(3)
    integer :: i
    do i = 1, 3
      call get_command_argument(i, words(i))
      words(i) = trim(words(i)) // c_null_char
    end do
    sync all
    plays = stage_plays(words(1), words(2), words(3), name // c_null_char, this_image() - 1)
  end function

  subroutine sync_all() bind(C)
    if (this_image() == 1) call slow_image()
    if (this_image() == 2) call stage_waits(__LINE__)
    sync all
    datum = 1
  end subroutine

  subroutine sync_images() bind(C)
    if (this_image() == 1) call slow_image()
    if (this_image() == 2) call stage_waits(__LINE__)
    sync images (3 - this_image())
    datum = 2
  end subroutine

  subroutine at_sum() bind(C)
    if (this_image() == 1) call slow_image()
    if (this_image() == 2) call stage_waits(__LINE__)
    call co_sum(datum)
    datum = 3
  end subroutine

  subroutine at_broadcast() bind(C)
    if (this_image() == 1) call slow_image()
    if (this_image() == 2) call stage_waits(__LINE__)
    call co_broadcast(datum, 1)
    datum = 4
  end subroutine

  subroutine for_event() bind(C)
    if (this_image() == 1) then
      call slow_image()
      event post (news[2])
    else
      call stage_waits(__LINE__)
      event wait (news)
    end if
    datum = 5
  end subroutine

  subroutine held_lock() bind(C)
    if (this_image() == 1) lock (gate[2])
    sync all
    if (this_image() == 1) then
      call slow_image()
    else
      call stage_waits(__LINE__)
      lock (gate[2])
    end if
    unlock (gate[2])
    datum = 6
  end subroutine
end module

program images
  use patterns
  implicit none
  if (plays("sync_all")) call sync_all()
  if (plays("sync_images")) call sync_images()
  if (plays("at_sum")) call at_sum()
  if (plays("at_broadcast")) call at_broadcast()
  if (plays("for_event")) call for_event()
  if (plays("held_lock")) call held_lock()
  sync all
  if (stage_ends() /= 0) error stop
end program
