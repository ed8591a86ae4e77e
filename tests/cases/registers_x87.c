// what: a full x87 stack stays live across a call, long double results come back in it, and the
//   precision, flush-to-zero and unmasked exceptions stay as the program set them
// build: gcc -O2 {src} -o {exe} -lm
// calls: sum_across_call=200000 nothing=200000 twice=200000 swapped=200000
// exit: 0
#include "case.h"

#include <complex.h>
#include <fenv.h>
#include <fpu_control.h>
#include <xmmintrin.h>

long double sum_across_call(const long double *eight);
ASM_FN(sum_across_call, "push %rax; .cfi_adjust_cfa_offset 8\n"
                        ".irp n,0,1,2,3,4,5,6,7; fldt 16*\\n(%rdi); .endr\n"
                        "call nothing\n"
                        ".rept 7; faddp; .endr\n"
                        "pop %rax; .cfi_adjust_cfa_offset -8; ret");
ASM_FN(nothing, "nopl 1(%rax,%rax); ret");

static volatile long calls;

FN long double twice(long double x)
{
    calls++;
    return x + x;
}

FN long double complex swapped(long double real, long double imaginary)
{
    calls++;
    return __builtin_complex(imaginary, real);
}

int main(void)
{
    static const long double values[] = {1, 2, 4, 8, 16, 32, 64, 128};
    fpu_control_t control, control_after;
    // From here on, any inexact arithmetic in this thread raises SIGFPE.
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_ALL_EXCEPT);
    _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
    _FPU_GETCW(control);
    control = (control & ~_FPU_EXTENDED) | _FPU_DOUBLE;
    _FPU_SETCW(control);
    unsigned status = _mm_getcsr();
    for (int i = 0; i < 200000; i++) {
        CHECK(sum_across_call(values) == 255);
        CHECK(twice(i) == 2 * i);
        long double complex pair = swapped(i, -3);
        CHECK(creall(pair) == -3 && cimagl(pair) == i);
    }
    _FPU_GETCW(control_after);
    CHECK(control_after == control && _mm_getcsr() == status);
    printf("calls=%ld\n", calls);
    return 0;
}
