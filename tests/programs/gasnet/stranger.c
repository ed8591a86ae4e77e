// Stands for a release of GASNet that Weft does not know, in which a put has other parameters.
#include <stdio.h>

#define KEPT __attribute__((noinline))

char gasneti_IdentString_libraryConfig[] = "$GASNetConfig: (libgasnet.a) RELEASE=2099.1.0,SPEC=9.0,"
                                           "SEGMENT=FAST,pshm,nodebug,notrace,nostats $";

KEPT void gasneti_segmentInit(void)
{
    puts("starting");
}

KEPT void gex_System_QueryNbrhdInfo(void)
{
    puts("asked for neighbours");
}

KEPT void gex_EP_QueryBoundSegmentNB(void)
{
    puts("asked for a segment");
}

KEPT void gasnete_put_nb(long a, long b, long c, long d, long e, long f, long g, long h, long i,
                         long j)
{
    printf("%lx %lx %lx %lx %lx %lx %lx %lx %lx %lx\n", a, b, c, d, e, f, g, h, i, j);
}

int main(int argc, char **argv)
{
    (void)argv;
    long wide = (long)argc << 40;
    gasneti_segmentInit();
    gasnete_put_nb(wide, wide + 1, wide + 2, wide + 3, wide + 4, wide + 5, wide + 6, wide + 7,
                   wide + 8, wide + 9);
    return 0;
}
