#include "output/view/packet.h"

#include "base/text.h"

#define ZLIB_CONST
#include <zlib.h>

#define TEXT_MAX_BYTES 1000
#define STEP_BYTES ((size_t)1 << 20)
#define LEVEL 2 // times hardly compress, however long zlib tries

static void *allocate(size_t size)
{
    return memory_resize(NULL, size, 1);
}

struct packet packet_make(void)
{
    json_set_alloc_funcs(allocate, free); // or a value could go missing without a word
    return (struct packet){.head = json_object()};
}

json_t *packet_since(const struct packet *packet, size_t offset)
{
    return json_pack("[II]", (json_int_t)offset, (json_int_t)(packet->body.count - offset));
}

json_t *packet_attach(struct packet *packet, const void *bytes, size_t size)
{
    size_t offset = packet->body.count;
    buffer_append(&packet->body, bytes, size);
    return packet_since(packet, offset);
}

static voidpf allocate_for_zlib(voidpf state, uInt count, uInt size)
{
    (void)state;
    return memory_zeroed(count, size);
}

static void release_for_zlib(voidpf state, voidpf block)
{
    (void)state;
    free(block);
}

static void squeeze(z_stream *stream, const void *bytes, size_t size, int flush, struct buffer *out)
{
    stream->next_in = bytes;
    do {
        stream->avail_in = (uInt)(size < STEP_BYTES ? size : STEP_BYTES);
        size -= stream->avail_in;
        do {
            vector_reserve(out, out->count + STEP_BYTES);
            stream->next_out = out->items + out->count;
            stream->avail_out = STEP_BYTES;
            deflate(stream, size ? Z_NO_FLUSH : flush);
            out->count += STEP_BYTES - stream->avail_out;
        } while (!stream->avail_out);
    } while (size);
}

void packet_compress(const struct packet *packet, struct buffer *out)
{
    WEFT_SCOPED(memory_drop)
    char *head = json_dumps(packet->head, JSON_COMPACT | JSON_REAL_PRECISION(12));
    uint32_t head_bytes = htole32((uint32_t)strlen(head));
    z_stream stream = {.zalloc = allocate_for_zlib, .zfree = release_for_zlib};
    deflateInit(&stream, LEVEL);
    squeeze(&stream, &head_bytes, sizeof head_bytes, Z_NO_FLUSH, out);
    squeeze(&stream, head, strlen(head), Z_NO_FLUSH, out);
    squeeze(&stream, packet->body.items, packet->body.count, Z_FINISH, out);
    deflateEnd(&stream);
}

void packet_fini(struct packet *packet)
{
    json_decref(packet->head);
    buffer_fini(&packet->body);
}

json_t *packet_text(const char *text)
{
    WEFT_SCOPED(memory_drop) char *printable = text_printable(text ? text : "");
    size_t size = strnlen(printable, TEXT_MAX_BYTES);
    if (!printable[size])
        return json_string(printable);
    while ((printable[size] & 0xc0) == 0x80)
        size--;
    return json_sprintf("%.*s\u2026", (int)size, printable);
}
