#include "agent/adapters/caf/sections.h"

static struct axis choose_range(struct triplet range)
{
    bool rises = range.stride > 0;
    if (!range.stride || (rises ? range.end < range.start : range.end > range.start))
        return (struct axis){0};
    uint64_t start = (uint64_t)range.start, end = (uint64_t)range.end;
    uint64_t stride = (uint64_t)range.stride;
    uint64_t steps = rises ? (end - start) / stride : (start - end) / -stride;
    int64_t last = (int64_t)(start + steps * stride);
    return (struct axis){steps + 1, rises ? range.start : last,
                         .greatest = rises ? last : range.start};
}

static int64_t index_at(const void *indices, int kind, uint64_t at)
{
    switch (kind) {
    case 1:
        return ((const int8_t *)indices)[at];
    case 2:
        return ((const int16_t *)indices)[at];
    case 4:
        return ((const int32_t *)indices)[at];
    default: // the low half of a 16-byte integer comes first
        return ((const int64_t *)indices)[kind == 8 ? at : 2 * at];
    }
}

static struct axis choose_vector(const void *indices, uint64_t count, int kind)
{
    struct axis choice = {count, INT64_MAX, INT64_MIN, indices, .kind = kind};
    for (uint64_t i = 0; i < count; i++) {
        int64_t index = index_at(indices, kind, i);
        choice.least = index < choice.least ? index : choice.least;
        choice.greatest = index > choice.greatest ? index : choice.greatest;
    }
    return choice;
}

// `axes` may be NULL, here and below.
static void add_dimension(struct section *section, struct axis choice, int64_t lower,
                          int64_t stride_bytes, struct axes *axes)
{
    choice.stride_bytes = stride_bytes;
    if (axes && choice.count > 1 && axes->count < FORTRAN_MAX_RANK)
        axes->items[axes->count++] = choice;
    section->elements *= choice.count;
    if (!choice.count)
        return;
    int64_t first = (choice.least - lower) * stride_bytes;
    int64_t last = (choice.greatest - lower) * stride_bytes;
    section->low += first < last ? first : last;
    section->high += first < last ? last : first;
}

uint64_t descriptor_elements(const struct descriptor *descriptor)
{
    uint64_t elements = 1;
    for (int i = 0; i < descriptor->rank; i++) {
        int64_t extent = descriptor->bounds[i].upper - descriptor->bounds[i].lower + 1;
        elements *= extent > 0 ? (uint64_t)extent : 0;
    }
    return elements;
}

static inline struct section follow_descriptor(uint64_t offset, const struct descriptor *descriptor,
                                               const struct subscript *subscripts,
                                               struct axes *axes)
{
    struct section section = {1,
                              descriptor->element_bytes,
                              .low = (int64_t)offset,
                              .high = (int64_t)offset,
                              .descriptor = descriptor,
                              .subscripts = subscripts};
    for (int i = 0; i < descriptor->rank; i++) {
        const struct bounds *bounds = &descriptor->bounds[i];
        const struct subscript *given = subscripts ? &subscripts[i] : NULL;
        struct axis choice = {.least = bounds->lower, .greatest = bounds->upper};
        if (given && given->count)
            choice = choose_vector(given->vector.indices, given->count, given->vector.kind);
        else if (given)
            choice = choose_range(given->triplet);
        else if (bounds->upper >= bounds->lower)
            choice.count = (uint64_t)(bounds->upper - bounds->lower) + 1;
        add_dimension(&section, choice, bounds->lower,
                      bounds->stride * (int64_t)section.element_bytes, axes);
    }
    return section;
}

// `bounds` is NULL if they are not at hand.
static void add_subscript(struct section *section, const struct reference *step, int dimension,
                          const struct bounds *bounds, struct axes *axes)
{
    enum subscript_mode mode = step->array.modes[dimension];
    const __auto_type given = &step->array.subscripts[dimension];
    bool has_bounds = step->type == REFERENCE_ARRAY;
    bool open_start = has_bounds && (mode == SUBSCRIPT_FULL || mode == SUBSCRIPT_OPEN_START);
    bool open_end = has_bounds && (mode == SUBSCRIPT_FULL || mode == SUBSCRIPT_OPEN_END);
    if ((open_start || open_end) && !bounds) {
        section->is_open = true;
        return;
    }
    struct axis choice;
    if (mode == SUBSCRIPT_VECTOR)
        choice = choose_vector(given->vector.indices, given->vector.count, given->vector.kind);
    else if (mode == SUBSCRIPT_SINGLE)
        choice = (struct axis){1, given->triplet.start, .greatest = given->triplet.start};
    else
        choice = choose_range((struct triplet){open_start ? bounds->lower : given->triplet.start,
                                               open_end ? bounds->upper : given->triplet.end,
                                               given->triplet.stride});
    add_dimension(section, choice, bounds ? bounds->lower : 0,
                  (bounds ? bounds->stride : 1) * (int64_t)step->item_bytes, axes);
}

static struct section follow_references(const struct reference *first,
                                        const struct descriptor *coarray, struct axes *axes)
{
    struct section section = {.elements = 1, .descriptor = coarray, .references = first};
    for (const struct reference *step = first; step; step = step->next) {
        section.element_bytes = step->item_bytes;
        if (step->type == REFERENCE_COMPONENT) {
            section.low += step->component.offset;
            section.high += step->component.offset;
            section.is_detached |= step->component.token_offset > 0;
            continue;
        }
        // A coarray has the same bounds on every image, but its components need not.
        bool is_known = step->type == REFERENCE_ARRAY && step == first && coarray;
        section.is_detached |= step->type == REFERENCE_ARRAY && !is_known;
        for (int i = 0; i < FORTRAN_MAX_RANK && step->array.modes[i] != SUBSCRIPT_END; i++)
            add_subscript(&section, step, i, is_known ? &coarray->bounds[i] : NULL, axes);
    }
    return section;
}

struct section section_of(uint64_t offset, const struct descriptor *descriptor,
                          const struct subscript *subscripts)
{
    return follow_descriptor(offset, descriptor, subscripts, NULL);
}

struct section section_of_references(const struct reference *first,
                                     const struct descriptor *coarray)
{
    return follow_references(first, coarray, NULL);
}

void section_list_axes(const struct section *section, struct axes *out)
{
    out->count = 0;
    if (section->references)
        follow_references(section->references, section->descriptor, out);
    else if (section->descriptor)
        follow_descriptor(0, section->descriptor, section->subscripts, out);
}

int64_t axis_distance(const struct axis *axis, uint64_t element)
{
    int64_t step = (axis->greatest - axis->least) / (int64_t)(axis->count - 1);
    bool rises = axis->stride_bytes > 0;
    if (!axis->indices)
        return (int64_t)element * step * (rises ? axis->stride_bytes : -axis->stride_bytes);
    return (index_at(axis->indices, axis->kind, element) - (rises ? axis->least : axis->greatest)) *
           axis->stride_bytes;
}
