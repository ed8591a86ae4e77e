! Image 1 puts to sections of image 2's coarray, and gets others.
program sections
  implicit none
  real(8), save :: field(10, 10)[*]
  real(8) :: block(3, 2), row(4), picked(3)

  block = 1
  row = 2
  sync all
  if (this_image() == 1) then
    field(2:8:3, 4:9:5)[2] = block
    field(5, 10:1:-3)[2] = row
    block = field(1:3, 1:2)[2]
    picked = field([9, 2, 7], 3)[2]
  end if
  sync all
end program
