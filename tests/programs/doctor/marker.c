// Leaves a file behind if it is ever run, and has one function of each kind that doctor reports.
#include <stdio.h>

__asm__(".text\n"
        ".type mid_frame,@function\n"
        "mid_frame: .cfi_startproc; .cfi_def_cfa_offset 32; add $24,%rsp; ret; .cfi_endproc\n"
        ".size mid_frame,.-mid_frame\n");

void *who_called(void)
{
    return __builtin_return_address(0);
}

int main(void)
{
    FILE *file = fopen("was-run", "w");
    return !file || fclose(file);
}
