// What a client of `weft view --serve` sends.
#include "output/view/request.h"

#define TOKEN "0123456789abcdef"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct request request;
    enum request_verdict verdict = request_parse(data, size, TOKEN, &request);
    if (verdict == ASKED_PAGE || verdict == ASKED_SCENE) {
        const char start[] = "GET /" TOKEN;
        if (size < strlen(start) || memcmp(data, start, strlen(start)) != 0 ||
            request_parse(data, size, "0123456789abcdee", &request) != ASKED_FORBIDDEN)
            abort();
    }
    if (verdict == ASKED_SCENE) {
        if (request.begin >= request.end || !request.run_count ||
            request.run_count > REQUEST_MAX_RUNS)
            abort();
        for (size_t i = 0; i < request.run_count; i++)
            if (request.runs[i].first > request.runs[i].last)
                abort();
    }
    // However the network cuts it, the answer is the same.
    enum request_verdict earlier = request_parse(data, size - size / 4, TOKEN, &request);
    if (earlier != ASKED_INCOMPLETE && earlier != verdict)
        abort();
    return 0;
}
