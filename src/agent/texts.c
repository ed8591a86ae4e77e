// The run's table of texts, shared by all its processes, and the notes that use it.
#include "agent/adapter.h"
#include "agent/link.h"

#define MAX_PROBES 64

static uint32_t store_text(struct session *session, const char *text, size_t length)
{
    if (session->text_used >= SESSION_TEXT_BYTES)
        return 0;
    uint32_t id = atomic_fetch_add(&session->text_used, length + 1) + 1;
    if (id + length >= SESSION_TEXT_BYTES)
        return 0;
    memcpy(&session->texts[id], text, length); // the NUL is there already
    return id;
}

uint32_t text_intern(const char *text, size_t length)
{
    struct session *session = link_state.session;
    if (!session)
        return 0;
    length = length < TEXT_MAX_BYTES ? length : TEXT_MAX_BYTES;
    uint32_t hash = 2166136261u, fresh = 0;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ (uint8_t)text[i]) * 16777619u;

    for (unsigned probe = 0; probe < MAX_PROBES; probe++) {
        _Atomic uint32_t *bucket = &session->text_buckets[(hash + probe) % SESSION_TEXT_BUCKETS];
        uint32_t id = *bucket;
        if (!id) {
            fresh = fresh ? fresh : store_text(session, text, length);
            if (!fresh || atomic_compare_exchange_strong(bucket, &id, fresh))
                return fresh;
        }
        if (id + length < SESSION_TEXT_BYTES && !memcmp(&session->texts[id], text, length) &&
            !session->texts[id + length])
            return id;
    }
    return 0;
}

void agent_note(bool missing, const char *text)
{
    struct emit e;
    emit_begin(&e);
    emit_raw(&e, RAW_NOTE, missing, text_intern(text, strlen(text)));
    emit_commit(&e);
}
