! Every kind of coarray statement on three images, each towards the next. Each coarray is used in
! one way; test_coarrays.py has its bytes and offsets.
module shared
  implicit none
  real(8) :: in_module(10)[*]
end module

program coarrays
  use iso_fortran_env
  use shared
  implicit none
  type :: cell
    integer :: tag
    real(8) :: fixed(4, 3)
    real(8), allocatable :: loose(:)
  end type
  real(8) :: plain(100)[*], backwards(20)[*], source(10)[*], copied(10)[*], hot(100)[*]
  real(8), allocatable :: grid(:, :)[:], of_team(:)[:]
  real(4) :: narrow(10)[*]
  integer :: picked(20)[*], by_team(4)[*]
  character(6) :: word[*]
  type(cell) :: single[*]
  type(cell), allocatable :: cells(:)[:]
  integer(atomic_int_kind) :: counters(4)[*]
  type(lock_type) :: gate[*]
  type(event_type) :: ready[*]
  type(team_type) :: half
  real(8) :: local(100), total
  real(8), allocatable :: taken(:)
  integer :: me, next, previous, i, old, rounds, three(3), where(3)
  logical :: got
  character(16) :: argument

  call get_command_argument(1, argument)
  read (argument, *) rounds
  me = this_image()
  next = mod(me, 3) + 1
  previous = mod(me + 1, 3) + 1
  local = [(me * i, i = 1, 100)]
  allocate (grid(0:9, 8)[*], cells(3)[*], single%loose(5))
  plain = 0; backwards = 0; source = me; copied = 0; hot = 0; grid = 0; narrow = 0; in_module = 0
  picked = 7; by_team = 0; word = ''; counters = 0; single%loose = 0; single%fixed = 0
  sync all

  plain(11:20)[next] = local(1:10)
  plain(51:53)[next] = 2d0
  local(91:95) = plain(61:65)[next]
  plain(5:4)[next] = local(5:4)
  in_module(10)[me] = 1
  grid(2:8:3, 2:3)[next] = reshape(local(1:6), [3, 2])
  backwards(9:3:-2)[next] = local(1:4)
  narrow(2:4)[next] = local(1:3)
  word[next] = 'ab'
  where = [9, 3, 15]
  three = picked(where)[next]
  copied(1:4)[previous] = source(3:6)[next]

  local(81:82) = single[next]%fixed(2:3, 2)
  local(83) = cells(2)[next]%fixed(1, 3)
  single[next]%loose(2:4) = local(1:3)
  sync all
  taken = single[next]%loose
  sync all
  single[next]%loose(:) = 1d0
  sync all
  if (me == 1) single[2]%loose(:) = single[3]%loose(:)

  call atomic_define(counters(1)[next], 5)
  call atomic_add(counters(2)[next], 1)
  call atomic_fetch_add(counters(2)[next], 1, old)
  call atomic_cas(counters(3)[next], old, 0, 9)
  call atomic_ref(old, counters(4))
  do i = 1, rounds
    hot(mod(i, 100) + 1)[me] = local(1)
  end do

  lock (gate[1])
  unlock (gate[1])
  sync all
  if (me == 1) lock (gate[1])
  sync all
  if (me == 2) lock (gate[1], acquired_lock=got)
  sync all
  if (me == 1) unlock (gate[1])
  critical
    total = sum(taken) + sum(three)
  end critical
  event post (ready[next])
  event wait (ready)
  sync images ([next, previous])
  sync images (*)
  sync memory

  ! Images 1 and 3 are one team, in which image 3 is the second.
  form team (1 + mod(me + 1, 2), half)
  change team (half)
    allocate (of_team(2)[*])
    if (me == 1) by_team(2)[2] = 1
    if (me == 1) of_team(2)[2] = 1d0
    sync all
    deallocate (of_team)
  end team

  total = total + sum(plain) + sum(grid) + sum(backwards) + sum(narrow) + sum(copied)
  total = total + sum(in_module) + sum(by_team) + sum(single%loose) + sum(counters)
  call co_sum(total)
  call co_max(local(1:4), result_image=2)
  call co_broadcast(three, 3)
  if (me == 1) print '(f12.2, 1x, a)', total, word
  deallocate (grid)
end program
