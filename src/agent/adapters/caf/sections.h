// Which bytes of a coarray a statement touches, from the structures that gfortran describes it
// with. Nothing here calls the runtime.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FORTRAN_MAX_RANK 15

struct descriptor {
    void *data;
    int64_t offset;
    uint64_t element_bytes;
    int32_t version;
    int8_t rank, type;
    int16_t attribute;
    int64_t span;
    struct bounds {
        int64_t stride, lower, upper; // the stride is in elements
    } bounds[];
};

struct triplet {
    int64_t start, end, stride;
};

// One for each dimension, when any of them has a vector subscript.
struct subscript {
    uint64_t count; // 0 for a triplet
    union {
        struct {
            const void *indices;
            int kind;
        } vector;
        struct triplet triplet;
    };
};

enum reference_type {
    REFERENCE_COMPONENT,
    REFERENCE_ARRAY,        // one with a descriptor
    REFERENCE_STATIC_ARRAY, // its subscripts are distances from its start, in elements
};

enum subscript_mode {
    SUBSCRIPT_END,
    SUBSCRIPT_VECTOR,
    SUBSCRIPT_FULL,
    SUBSCRIPT_RANGE,
    SUBSCRIPT_SINGLE,
    SUBSCRIPT_OPEN_END,
    SUBSCRIPT_OPEN_START,
};

// One step of a designator such as a(2)[3]%b(:).
struct reference {
    const struct reference *next;
    int type;
    uint64_t item_bytes;
    union {
        struct {
            int64_t offset, token_offset; // only an allocatable or a pointer has a token
        } component;
        struct {
            uint8_t modes[FORTRAN_MAX_RANK];
            int element_type;
            union {
                struct triplet triplet;
                struct {
                    const void *indices;
                    uint64_t count;
                    int kind;
                } vector;
            } subscripts[FORTRAN_MAX_RANK];
        } array;
    };
};

struct section {
    uint64_t elements, element_bytes;
    int64_t low, high; // the offsets of its lowest element and of its highest
    bool is_detached;  // it is in an allocatable component, so there are no offsets
    bool is_open;      // only the target knows how many elements it has
    // What it was made from: a descriptor and subscripts, or the coarray's and references.
    const struct descriptor *descriptor;
    const struct subscript *subscripts;
    const struct reference *references;
};

uint64_t descriptor_elements(const struct descriptor *descriptor);
// `subscripts` may be NULL.
struct section section_of(uint64_t offset, const struct descriptor *descriptor,
                          const struct subscript *subscripts);
// `coarray` is the descriptor of the coarray itself, if it has one.
struct section section_of_references(const struct reference *first,
                                     const struct descriptor *coarray);

// The subscripts that one dimension takes, and how far apart that puts its elements.
struct axis {
    uint64_t count;
    int64_t least, greatest;
    const void *indices; // NULL if they are evenly spaced
    int kind;
    int64_t stride_bytes;
};

struct axes { // those with more than one element, innermost first
    unsigned count;
    struct axis items[FORTRAN_MAX_RANK];
};

void section_list_axes(const struct section *section, struct axes *out);
// In bytes, from the lowest of the axis's elements to one of them.
int64_t axis_distance(const struct axis *axis, uint64_t element);
