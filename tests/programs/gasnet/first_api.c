// On two ranks, with the calls of GASNet-1. Each puts 48 bytes to the other and gets 16 back, sends
// it 16 in a message, and takes part in three barriers.
#include <gasnet.h>

#include <stdio.h>

static volatile long received;

static void on_message(gasnet_token_t token, void *payload, size_t bytes, gasnet_handlerarg_t more)
{
    (void)token;
    received = *(long *)payload + (long)bytes + more;
}

int main(int argc, char **argv)
{
    gasnet_handlerentry_t handler = {0, on_message};
    gasnet_seginfo_t segments[2];
    if (gasnet_init(&argc, &argv) || gasnet_attach(&handler, 1, GASNET_PAGESIZE, 0) ||
        gasnet_getSegmentInfo(segments, 2))
        return 1;
    gasnet_set_waitmode(GASNET_WAIT_BLOCK);
    gasnet_node_t other = 1 - gasnet_mynode();
    char *theirs = (char *)segments[other].addr + 512;
    long data[6] = {1000}, back[2];

    gasnet_put_nbi(other, theirs, data, sizeof data);
    gasnet_wait_syncnbi_puts();
    gasnet_barrier_notify(0, GASNET_BARRIERFLAG_ANONYMOUS);
    gasnet_barrier_wait(0, GASNET_BARRIERFLAG_ANONYMOUS);
    gasnet_get(back, other, theirs, sizeof back);
    gasnet_barrier_notify(0, GASNET_BARRIERFLAG_ANONYMOUS);
    gasnet_AMRequestMedium1(other, handler.index, back, 16, 7);
    GASNET_BLOCKUNTIL(gasnet_barrier_try(0, GASNET_BARRIERFLAG_ANONYMOUS) == GASNET_OK);
    GASNET_BLOCKUNTIL(received);
    printf("%ld\n", received);
    fflush(stdout);
    gasnet_barrier(0, GASNET_BARRIERFLAG_ANONYMOUS);
    gasnet_exit(0);
}
