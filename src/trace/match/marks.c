// Which records were traced at all ends, as one bit each.
#include "trace/match/match.h"

static void mark(struct match_marks *marks, const struct match_call *call)
{
    vector_extend(&marks->threads, (size_t)call->thread + 1);
    struct buffer *bits = &marks->threads.items[call->thread];
    vector_extend(bits, call->number / 8 + 1);
    bits->items[call->number / 8] |= 1u << call->number % 8;
}

static void mark_message(void *state, const struct match_message *message)
{
    struct match_marks *marks = state;
    if (message->verdict != MATCH_PAIRED) {
        ++*(message->send.call.thread ? &marks->lone_sends : &marks->lone_receives);
        return;
    }
    marks->pairs++;
    mark(marks, &message->send.call);
    mark(marks, &message->receive.call);
    if (message->post.thread)
        mark(marks, &message->post);
}

static void mark_collective(void *state, const struct match_collective *collective)
{
    struct match_marks *marks = state;
    ++*(collective->whole ? &marks->whole_collectives : &marks->partial_collectives);
    for (size_t i = 0; collective->whole && i < collective->count; i++)
        mark(marks, &collective->members[i].call);
}

bool match_survey(struct trace *trace, const struct trace_window *window, struct match_marks *out,
                  struct weft_error *err)
{
    *out = (struct match_marks){0};
    if (match_replay(trace, window, &(struct match_listener){mark_message, mark_collective, out},
                     err))
        return true;
    match_marks_fini(out);
    return false;
}

bool match_is_marked(const struct match_marks *marks, uint32_t thread, uint64_t number)
{
    const struct buffer *bits =
        thread < marks->threads.count ? &marks->threads.items[thread] : NULL;
    return bits && number / 8 < bits->count && bits->items[number / 8] >> number % 8 & 1;
}

void match_marks_fini(struct match_marks *marks)
{
    VECTOR_EACH (bits, &marks->threads)
        buffer_fini(bits);
    vector_fini(&marks->threads);
}
