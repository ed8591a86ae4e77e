#include "format/members.h"

#include "format/traffic.h"

#include <ctype.h>
#include <stdio.h>

bool members_append(struct buffer *text, struct member_run run)
{
    int64_t last = run.first + (int64_t)run.stride * (run.count - 1);
    if (!run.count || run.count > RANK_LIMIT)
        return false;
    char word[48];
    if (run.first == PEER_NONE)
        snprintf(word, sizeof word, ",?%u", run.count);
    else if (run.first >= RANK_LIMIT || last < 0 || last >= RANK_LIMIT ||
             (!run.stride && run.count > 1))
        return false;
    else if (run.count == 1)
        snprintf(word, sizeof word, ",%u", run.first);
    else if (abs(run.stride) == 1)
        snprintf(word, sizeof word, ",%u-%u", run.first, (unsigned)last);
    else
        snprintf(word, sizeof word, ",%u-%u/%d", run.first, (unsigned)last, abs(run.stride));
    const char *start = word + !text->count;
    buffer_append(text, start, strlen(start) + 1);
    text->count--;
    return true;
}

// -1 if there is no number up to RANK_LIMIT.
static int64_t take_number(const char **at)
{
    int64_t number = isdigit((unsigned char)**at) ? 0 : -1;
    for (; isdigit((unsigned char)**at); ++*at)
        if ((number = 10 * number + (**at - '0')) > RANK_LIMIT)
            return -1;
    return number;
}

static bool take_mark(const char **at, char mark)
{
    return **at == mark && ++*at;
}

static bool take_run(const char **at, struct member_run *run)
{
    if (take_mark(at, '?')) {
        int64_t count = take_number(at);
        *run = (struct member_run){PEER_NONE, (uint32_t)count, 0};
        return count > 0;
    }
    int64_t first = take_number(at), last = take_mark(at, '-') ? take_number(at) : first;
    int64_t step = take_mark(at, '/') ? take_number(at) : 1;
    if (first < 0 || last < 0 || first == RANK_LIMIT || last == RANK_LIMIT || step < 1 ||
        (last - first) % step)
        return false;
    *run = (struct member_run){(uint32_t)first, (uint32_t)(llabs(last - first) / step + 1),
                               (int32_t)(last < first ? -step : step)};
    return true;
}

bool members_parse(const char *text, uint64_t size, struct id_list *out)
{
    out->count = 0;
    bool sound = size <= RANK_LIMIT;
    for (const char *at = text; sound && *at;) {
        struct member_run run;
        sound = (at == text || take_mark(&at, ',')) && take_run(&at, &run) &&
                out->count + run.count <= size;
        for (uint32_t i = 0; sound && i < run.count; i++)
            vector_push(out, run.first + i * (uint32_t)run.stride);
    }
    if (sound && out->count == size)
        return true;
    out->count = 0;
    return false;
}
