! Images race for a coarray's atomics, lock and critical section, and poll an event.
program images
  use iso_c_binding, only: c_int
  use iso_fortran_env
  implicit none
  interface
    integer(c_int) function usleep(microseconds) bind(c)
      import :: c_int
      integer(c_int), value :: microseconds
    end function
  end interface
  integer, parameter :: rounds = 8
  integer(atomic_int_kind) :: counter[*], ticket
  type(lock_type) :: gate[*]
  type(event_type) :: ready[*]
  integer :: guarded[*], i, posts
  integer(int64) :: seen

  call atomic_define(counter, 0)
  guarded = 0
  seen = 0
  sync all
  do i = 1, rounds
    call dawdle
    call atomic_add(counter[1], 1)
    call atomic_ref(ticket, counter[1])
    call see(int(ticket))
  end do
  call show('atomics')

  do i = 1, rounds
    call dawdle
    lock (gate[1])
    call update
    unlock (gate[1])
  end do
  call show('locks')

  do i = 1, rounds
    call dawdle
    critical
      call update
    end critical
  end do
  call show('critical')

  do i = 1, rounds
    call dawdle
    if (this_image() > 1) event post (ready[1])
    call event_query(ready, posts)
    call see(posts)
  end do
  if (this_image() == 1) event wait (ready, until_count=rounds * (num_images() - 1))
  call show('events')

contains
  subroutine dawdle
    integer(int64) :: now
    call system_clock(now)
    if (usleep(int(mod(now, 499_int64))) /= 0) continue
  end subroutine

  subroutine see(outcome)
    integer, intent(in) :: outcome
    seen = mod(seen * 1009 + outcome + this_image(), 1000000007_int64)
  end subroutine

  subroutine update
    integer :: old
    old = guarded[1]
    call see(old)
    guarded[1] = mod(old, 100003) * 7 + this_image()
  end subroutine

  subroutine show(name)
    character(*), intent(in) :: name
    seen = mod(seen * seen, 1000000007_int64)
    call co_sum(seen)
    if (this_image() == 1) print '(a, 1x, i0)', name, seen
    seen = 0
  end subroutine
end program
