! Optional annotations for Fortran programs that are measured with Weft. Compile this file with
! the program; it needs no library, and does nothing when Weft is absent. See annotate.h.
!
!     use weft
!     call weft_begin("solve")
!     call weft_value("residual", r)
!     call weft_end("solve")
!
! SPDX-License-Identifier: Apache-2.0
module weft
    use, intrinsic :: iso_c_binding
    implicit none
    private
    public :: weft_begin, weft_end, weft_value, weft_start, weft_stop

    integer(c_int32_t), parameter :: op_begin = 1, op_end = 2, op_value = 3, op_start = 4, &
                                     op_stop = 5

    interface weft_value
        module procedure value_double, value_float, value_int32, value_int64
    end interface

    abstract interface
        function weft_entry(operation, name, length, bits) bind(c)
            import :: c_int32_t, c_char, c_size_t, c_int64_t
            integer(c_int32_t), value :: operation
            character(kind=c_char), intent(in) :: name(*)
            integer(c_size_t), value :: length
            integer(c_int64_t), value :: bits
            integer(c_int64_t) :: weft_entry
        end function
    end interface

    interface
        function dlsym(handle, symbol) bind(c, name="dlsym")
            import :: c_ptr, c_char, c_intptr_t
            type(c_ptr), value :: handle
            character(kind=c_char), intent(in) :: symbol(*)
            integer(c_intptr_t) :: dlsym
        end function

        function dlerror() bind(c, name="dlerror")
            import :: c_ptr
            type(c_ptr) :: dlerror
        end function
    end interface

    ! One word, so that threads which race to look it up all store the same thing whole.
    integer(c_intptr_t), parameter :: not_looked_up = -1
    integer(c_intptr_t), volatile, save :: entry_address = not_looked_up

contains

    recursive subroutine send(operation, name, bits)
        integer(c_int32_t), intent(in) :: operation
        character(len=*), intent(in) :: name
        integer(c_int64_t), intent(in) :: bits
        procedure(weft_entry), pointer :: annotate
        integer(c_intptr_t) :: address
        integer(c_int64_t) :: answer
        type(c_ptr) :: message

        address = entry_address
        if (address == not_looked_up) then
            address = dlsym(c_null_ptr, "weft_annotate_v1"//c_null_char)
            if (address == 0) message = dlerror() ! leaves no error for the program to find
            entry_address = address
        end if
        if (address == 0) return
        call c_f_procpointer(transfer(address, c_null_funptr), annotate)
        answer = annotate(operation, name, int(len_trim(name), c_size_t), bits)
    end subroutine

    recursive subroutine weft_begin(name)
        character(len=*), intent(in) :: name
        call send(op_begin, name, 0_c_int64_t)
    end subroutine

    ! Without a name, closes the innermost region.
    recursive subroutine weft_end(name)
        character(len=*), intent(in), optional :: name
        if (present(name)) then
            call send(op_end, name, 0_c_int64_t)
        else
            call send(op_end, "", 0_c_int64_t)
        end if
    end subroutine

    recursive subroutine weft_start()
        call send(op_start, "", 0_c_int64_t)
    end subroutine

    recursive subroutine weft_stop()
        call send(op_stop, "", 0_c_int64_t)
    end subroutine

    recursive subroutine value_double(name, number)
        character(len=*), intent(in) :: name
        real(c_double), intent(in) :: number
        call send(op_value, name, transfer(number, 0_c_int64_t))
    end subroutine

    recursive subroutine value_float(name, number)
        character(len=*), intent(in) :: name
        real(c_float), intent(in) :: number
        call value_double(name, real(number, c_double))
    end subroutine

    recursive subroutine value_int32(name, number)
        character(len=*), intent(in) :: name
        integer(c_int32_t), intent(in) :: number
        call value_double(name, real(number, c_double))
    end subroutine

    recursive subroutine value_int64(name, number)
        character(len=*), intent(in) :: name
        integer(c_int64_t), intent(in) :: number
        call value_double(name, real(number, c_double))
    end subroutine
end module
