program regions
    use weft
    implicit none
    character(len=20) :: padded = "step"
    integer :: i

    call weft_begin("outer")
    do i = 1, 3
        call weft_begin(padded)
        call weft_value("residual", 1.5d0*(i - 1))
        call weft_value("index", i)
        call weft_end()
    end do
    call weft_end("outer")
    call weft_stop()
    call weft_begin("stopped")
    call weft_end("stopped")
    print '(a)', "done"
end program
