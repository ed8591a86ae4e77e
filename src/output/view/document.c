// The HTML file. Nothing from the recording is in it but as base64, so no name can become markup.
#include "output/view/assets.h"
#include "output/view/contents.h"

#include <fcntl.h>
#include <unistd.h>

#define OPENING "<!DOCTYPE html>\n<!-- Written by weft view. -->\n"

static void put(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text));
}

static void put_base64(struct buffer *out, const uint8_t *bytes, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    vector_reserve(out, out->count + (size + 2) / 3 * 4);
    for (size_t at = 0; at < size; at += 3) {
        size_t count = size - at < 3 ? size - at : 3;
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (i < count ? bytes[at + i] : 0);
        for (size_t i = 0; i < 4; i++)
            out->items[out->count++] = i <= count ? digits[group >> (18 - 6 * i) & 63] : '=';
    }
}

// The browser runs only this very script, and lets it load nothing.
static void put_policy(struct buffer *out, bool is_served)
{
    put(out, "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
             "script-src 'sha256-");
    put_base64(out, asset_script.sha256, sizeof asset_script.sha256);
    put(out, "'; style-src 'sha256-");
    put_base64(out, asset_style.sha256, sizeof asset_style.sha256);
    put(out, is_served ? "'; connect-src 'self'" : "'");
    put(out, "; img-src data:; base-uri 'none'; form-action 'none'; "
             "require-trusted-types-for 'script'\">\n");
}

bool view_write_page(struct view *view, bool is_served, struct buffer *out)
{
    WEFT_SCOPED(packet_fini) struct packet packet = packet_make();
    if (!scene_pack_overview(view, &packet))
        return false;
    tables_pack(view->report, &packet);
    memory_pack(view->report, &packet);
    matrices_pack(view->report, &packet);
    if (view->with_sources)
        sources_pack(view->report, &packet);
    json_object_set_new(packet.head, "served", json_boolean(is_served));
    WEFT_SCOPED(buffer_fini) struct buffer data = {0};
    packet_compress(&packet, &data);

    put(out, OPENING "<html lang=\"en\">\n<meta charset=\"utf-8\">\n");
    put_policy(out, is_served);
    put(out, "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
             "<link rel=\"icon\" href=\"data:,\">\n<title>Weft</title>\n<style>");
    buffer_append(out, asset_style.bytes, asset_style.size);
    put(out, "</style>\n<body>\n<p id=\"status\" role=\"status\">Opening the recording\u2026</p>\n"
             "<noscript>This page needs JavaScript.</noscript>\n"
             "<script id=\"data\" type=\"application/octet-stream\">");
    put_base64(out, data.items, data.count);
    put(out, "</script>\n<script type=\"module\">");
    buffer_append(out, asset_script.bytes, asset_script.size);
    put(out, "</script>\n</html>\n");
    return true;
}

bool view_is_page(const char *path)
{
    char start[sizeof OPENING] = "";
    WEFT_SCOPED(descriptor_drop) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && read(fd, start, sizeof start - 1) > 0 && !strcmp(start, OPENING);
}
