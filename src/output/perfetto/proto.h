// The part of Perfetto's schema (perfetto_trace.proto) that Weft writes, and protobuf's encoding.
#pragma once

#include "base/bytes.h"

enum {
    TRACE_PACKET = 1,

    PACKET_CLOCK_SNAPSHOT = 6,
    PACKET_TIMESTAMP = 8,
    PACKET_SEQUENCE_ID = 10,
    PACKET_TRACK_EVENT = 11,
    PACKET_INTERNED_DATA = 12,
    PACKET_SEQUENCE_FLAGS = 13,
    PACKET_TRACK_DESCRIPTOR = 60,

    SNAPSHOT_CLOCKS = 1,
    CLOCK_FIELD_ID = 1,
    CLOCK_FIELD_TIMESTAMP = 2,

    DESCRIPTOR_UUID = 1,
    DESCRIPTOR_NAME = 2,
    DESCRIPTOR_PROCESS = 3,
    DESCRIPTOR_THREAD = 4,
    DESCRIPTOR_PARENT_UUID = 5,
    DESCRIPTOR_COUNTER = 8,
    DESCRIPTOR_CHILD_ORDERING = 11,
    DESCRIPTOR_SIBLING_ORDER_RANK = 12,
    DESCRIPTOR_SIBLING_MERGE_BEHAVIOR = 15,
    DESCRIPTOR_PROCESS_ORDERING = 19,
    DESCRIPTOR_THREAD_ORDERING = 20,

    PROCESS_FIELD_PID = 1,
    PROCESS_FIELD_CMDLINE = 2,
    PROCESS_FIELD_NAME = 6,
    PROCESS_FIELD_LABELS = 8,
    THREAD_FIELD_PID = 1,
    THREAD_FIELD_TID = 2,
    THREAD_FIELD_NAME = 5,
    COUNTER_FIELD_UNIT = 3,

    MARK_CATEGORY_IIDS = 3, // these are of a TrackEvent
    MARK_ANNOTATIONS = 4,
    MARK_TYPE = 9,
    MARK_NAME_IID = 10,
    MARK_TRACK_UUID = 11,
    MARK_COUNTER_VALUE = 30,
    MARK_SOURCE_LOCATION_IID = 34,
    MARK_DOUBLE_COUNTER_VALUE = 44,
    MARK_FLOW_IDS = 47,
    MARK_TERMINATING_FLOW_IDS = 48,
    MARK_CALLSTACK_IID = 56,

    ANNOTATION_NAME_IID = 1,

    ENTRY_IID = 1, // of all that is interned
    ENTRY_TEXT = 2,
    SOURCE_FIELD_FILE = 2,
    SOURCE_FIELD_FUNCTION = 3,
    SOURCE_FIELD_LINE = 4,
    FRAME_FIELD_NAME_ID = 2,
    CALLSTACK_FIELD_FRAME_IDS = 2,
};

enum interned { // the fields of InternedData
    INTERNED_CATEGORY = 1,
    INTERNED_NAME = 2,
    INTERNED_ANNOTATION_NAME = 3,
    INTERNED_SOURCE = 4,
    INTERNED_FUNCTION = 5,
    INTERNED_FRAME = 6,
    INTERNED_CALLSTACK = 7,
    INTERNED_STRING = 29,
    INTERNED_LIMIT
};

enum annotation_type { // the fields of a DebugAnnotation's value
    ANNOTATION_BOOL = 2,
    ANNOTATION_NUMBER = 3,
    ANNOTATION_STRING = 17,
};

enum mark_type {
    MARK_BEGIN = 1,
    MARK_END = 2,
    MARK_INSTANT = 3,
    MARK_COUNTER = 4,
};

enum counter_unit {
    UNIT_NONE,
    UNIT_NANOSECONDS,
    UNIT_COUNT,
    UNIT_BYTES,
};

enum {
    SEQUENCE_STATE_CLEARED = 1,
    SEQUENCE_NEEDS_STATE = 2,
    BUILTIN_CLOCK_REAL = 1,
    BUILTIN_CLOCK_BOOT = 6, // that of a timestamp
    CHILDREN_BY_RANK = 3,
    ROOTS_BY_RANK = 1,
    MERGE_NEVER = 2,
};

// Each of these writes at `at`, where there is room, and returns the byte after its last.

static inline uint8_t *proto_number(uint8_t *at, unsigned field, uint64_t value)
{
    return varint_put(varint_put(at, field << 3), value);
}

static inline uint8_t *proto_fixed(uint8_t *at, unsigned field, uint64_t value)
{
    value = htole64(value);
    return mempcpy(varint_put(at, field << 3 | 1), &value, sizeof value);
}

// For a string or a message of so many bytes, which follow.
static inline uint8_t *proto_head(uint8_t *at, unsigned field, size_t size)
{
    return varint_put(varint_put(at, field << 3 | 2), size);
}

// For a message whose size is not known yet. Its content goes to the place that is returned.
static inline uint8_t *proto_open(uint8_t *at, unsigned field)
{
    return varint_put(at, field << 3 | 2) + 1;
}

// Few are longer than the one byte for their size allows. Those move up.
static inline uint8_t *proto_close(uint8_t *content, uint8_t *at)
{
    size_t size = (size_t)(at - content);
    if (__builtin_expect(size < 0x80, 1)) {
        content[-1] = (uint8_t)size;
        return at;
    }
    uint8_t prefix[VARINT_MAX_BYTES];
    size_t more = (size_t)(varint_put(prefix, size) - prefix) - 1;
    memmove(content + more, content, size);
    memcpy(content - 1, prefix, more + 1);
    return at + more;
}
