// What adapters need when recording starts in the middle of a run, or starts again.
//
// Between two recordings no hook is in. A wrapper that was in its real call may still return,
// during the gap or in a later recording.
#pragma once

#include "agent/adapter.h"
#include "agent/link.h"

// Grows by one each time that Weft attaches. What was learnt under another number is stale.
static inline uint32_t agent_attachment(void)
{
    return link_state.attachment;
}

// Whether the program may have made calls that this recording has not seen.
static inline bool agent_started_late(void)
{
    return agent_attachment() != 0;
}

// `handler()` runs at each attach, once the `real_` pointers are set and before any hook is in. It
// runs on a borrowed thread while the others go on, so it may neither emit nor call the runtime.
typedef void attach_handler(void);
#define ON_ATTACH(handler) \
    static attach_handler *on_attach_##handler CATALOG_ROW(on_attach) = handler
