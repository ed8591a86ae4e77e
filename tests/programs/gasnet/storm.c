// One rank sends itself messages of 8 bytes for a second, with no arguments and with sixteen in
// turn, and answers each. It prints how many messages there were.
#include <gasnetex.h>

#include <stdio.h>
#include <time.h>

#define SIXTEEN 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16
#define EXPANDED(call, ...) call(__VA_ARGS__)

enum {
    ON_QUESTION = GEX_AM_INDEX_BASE,
    ON_SIXTEEN,
    ON_ANSWER,
};

static long questions, answers;

static void on_question(gex_Token_t token, void *payload, size_t bytes)
{
    gex_AM_ReplyMedium0(token, ON_ANSWER, payload, bytes, GEX_EVENT_NOW, 0);
}

static void on_sixteen(gex_Token_t token, void *payload, size_t bytes, int a, int b, int c, int d,
                       int e, int f, int g, int h, int i, int j, int k, int l, int m, int n, int o,
                       int p)
{
    if (a + b + c + d + e + f + g + h + i + j + k + l + m + n + o + p != 16 * 17 / 2)
        gasnet_exit(1);
    on_question(token, payload, bytes);
}

static void on_answer(gex_Token_t token, void *payload, size_t bytes)
{
    (void)token;
    answers += bytes == sizeof(long) && *(long *)payload == answers;
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handlers[] = {
        {ON_QUESTION, on_question, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_MEDIUM, 0, NULL, NULL},
        {ON_SIXTEEN, on_sixteen, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_MEDIUM, 16, NULL, NULL},
        {ON_ANSWER, on_answer, GEX_FLAG_AM_REPLY | GEX_FLAG_AM_MEDIUM, 0, NULL, NULL},
    };
    gex_Client_t client;
    gex_EP_t endpoint;
    gex_TM_t world;
    if (gex_Client_Init(&client, &endpoint, &world, "STORM", &argc, &argv, 0) ||
        gex_EP_RegisterHandlers(endpoint, handlers, sizeof handlers / sizeof *handlers))
        return 1;
    for (; questions % 1024 || clock() < CLOCKS_PER_SEC; questions++) {
        gex_AM_SrcDesc_t message = gex_AM_PrepareRequestMedium(
            world, 0, &questions, sizeof(long), sizeof(long), GEX_EVENT_NOW, 0, questions % 2 * 16);
        if (questions % 2)
            EXPANDED(gex_AM_CommitRequestMedium16, message, ON_SIXTEEN, sizeof(long), SIXTEEN);
        else
            gex_AM_CommitRequestMedium0(message, ON_QUESTION, sizeof(long));
        GASNET_BLOCKUNTIL(answers > questions);
    }
    printf("%ld\n", questions + answers);
    gasnet_exit(0);
}
