! On three images: coarray accesses, with and without what orders them. A remark that begins
! "planted" names the fault that its line is in.
!   images faulty|sound
program images
    use iso_fortran_env, only: event_type
    implicit none
    integer :: cell[*], paired[*], posted[*], total[*], grid(4, 4)[*], got, me
    type(event_type) :: ready[*]
    character(8) :: mode
    logical :: sound

    call get_command_argument(1, mode)
    sound = mode == 'sound'
    me = this_image()
    got = 0
    sync all
    if (me == 2) cell[1] = 1 ! planted: segment
    if (sound) sync all
    if (me == 3) got = cell[1] ! planted: segment
    sync all
    grid(me, :)[1] = me
    if (me == 2) then
        paired[1] = 2 ! planted: pair
        sync images(merge(3, 1, sound))
    else if (me == merge(3, 1, sound)) then
        sync images(2)
    end if
    if (me == 3) got = got + paired[1] ! planted: pair
    sync all
    if (me == 2) then
        posted[1] = 3
        event post(ready[3])
    else if (me == 3) then
        event wait(ready)
        got = got + posted[1]
    end if
    critical
        total[1] = got
    end critical
    sync all
end program
