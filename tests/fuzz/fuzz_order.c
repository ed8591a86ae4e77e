// The input is tried as a file, as the body of a chunk with a right checksum, and as events.
#include "format/order_rules.h"
#include "trace/rules.h"

#include <xxhash.h>

static void try_file(const struct buffer *file)
{
    WEFT_SCOPED(order_log_fini) struct order_log log = {0};
    struct weft_error err;
    if (!order_log_add_part(&log, cursor_over(file->items, file->count), &err))
        return;
    order_log_settle(&log);
    RULE(order_log_is_sound(&log));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    WEFT_SCOPED(buffer_fini) struct buffer file = {0};
    WEFT_SCOPED(packer_fini) struct packer packer = {0};
    buffer_append(&file, data, size);
    try_file(&file);

    file.count = 0;
    buffer_append(&file, ORDER_MAGIC, ORDER_MAGIC_BYTES);
    const uint32_t header[] = {htole32((uint32_t)size), htole32((uint32_t)XXH3_64bits(data, size))};
    buffer_append(&file, header, sizeof header);
    buffer_append(&file, data, size);
    try_file(&file);

    file.count = ORDER_MAGIC_BYTES;
    static uint64_t words[ORDER_BLOCK_WORDS];
    size_t count = size / sizeof *words < COUNT_OF(words) ? size / sizeof *words : COUNT_OF(words);
    if (count)
        memcpy(words, data, count * sizeof *words);
    const uint64_t start[] = {order_head(POINT_THREAD, 0, THREAD_VALUES, 0), 2, 2, 0, 0};
    order_put_events(&file, &packer, 1, start, COUNT_OF(start));
    order_put_events(&file, &packer, 1, words, count);
    order_put_state(&file, &(struct order_state){.finished = size & 1});
    try_file(&file);
    return 0;
}
