// The numbers of OTF2's enums that mean something to Weft.
#pragma once

enum otf2_type {
    TYPE_UINT8 = 1,
    TYPE_UINT16 = 2,
    TYPE_UINT64 = 4,
    TYPE_INT8 = 5,
    TYPE_INT16 = 6,
    TYPE_INT64 = 8,
    TYPE_FLOAT = 9,
    TYPE_DOUBLE = 10,
    TYPE_STRING = 11, // from here on, references in the order of enum otf2_mapping
};

enum otf2_mapping {
    MAPPING_STRING = 0,
    MAPPING_ATTRIBUTE = 1,
    MAPPING_REGION = 3,
    MAPPING_GROUP = 4,
    MAPPING_METRIC = 5,
    MAPPING_COMM = 6,
    MAPPING_PARAMETER = 7,
    MAPPING_WINDOW = 8,
    MAPPING_CONTEXT = 10,
    MAPPING_GENERATOR = 11,
    MAPPING_HANDLE = 13,
    MAPPING_LIMIT = 15,
};

enum otf2_paradigm {
    PARADIGM_USER = 1,
    PARADIGM_OPENMP = 3,
    PARADIGM_MPI = 4,
    PARADIGM_MEASUREMENT = 6,
    PARADIGM_PTHREAD = 7,
    PARADIGM_GASPI = 11,
    PARADIGM_UPC = 12,
    PARADIGM_SHMEM = 13,
    PARADIGM_NONE = 22,
};

enum otf2_role {
    AS_WRAPPER = 2,
    AS_LOOP = 3,
    AS_CODE = 4,
    AS_PARALLEL = 5,
    AS_SECTIONS = 6,
    AS_SECTION = 7,
    AS_WORKSHARE = 8,
    AS_SINGLE = 9,
    AS_SINGLE_BODY = 10,
    AS_MASTER = 11,
    AS_CRITICAL = 12,
    AS_CRITICAL_BODY = 13,
    AS_ATOMIC = 14,
    AS_BARRIER = 15,
    AS_IMPLICIT_BARRIER = 16,
    AS_FLUSH = 17,
    AS_ORDERED = 18,
    AS_ORDERED_BODY = 19,
    AS_TASK = 20,
    AS_TASK_CREATE = 21,
    AS_TASK_WAIT = 22,
    AS_FILE_IO = 27,
    AS_ARTIFICIAL = 31,
    AS_UNTIED_TASK = 34,
    AS_FILE_METADATA = 38,
};

enum otf2_group_type {
    GROUP_OF_LOCATIONS = 4, // all that take part in a paradigm
    GROUP_OF_RANKS = 5,     // indexes into those
    GROUP_OF_SELF = 6,
};

enum {
    GROUP_HAS_GLOBAL_RANKS = 1, // a flag: events address its members by those indexes
    LOCATION_OF_METRICS = 3,
    METRIC_ACCUMULATED_START = 0,
    METRIC_ASYNCHRONOUS = 2,
    BASE_DECIMAL = 1,
    MEASUREMENT_OFF = 2,
    TRANSFER_WRITE = 1, // 0 is a read, and 2 a flush
    ACCESS_WRITE_ONLY = 1,
    ACCESS_READ_WRITE = 2,
};

#define ROOT_SELF (UINT32_MAX - 1)

enum otf2_event_type {
#define EVENT(number, name, fields, handler) OTF2_##name = number,
#include "import/otf2/events.def"
#undef EVENT
};
