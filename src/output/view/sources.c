// The lines around each finding. A recording may come from anyone and a page may go to anyone, so
// only plain files with the name of a source file are read.
#include "output/view/contents.h"
#include "trace/trace.h"

#include <limits.h>
#include <strings.h>
#include <sys/stat.h>

#define LINES_AROUND 4
#define MOST_FILE_BYTES (16 << 20)
#define MOST_COLUMNS 200
#define TAB_COLUMNS 4

static bool is_source_name(const char *path)
{
    static const char *const endings[] = {"c",   "h",   "cc",  "cpp", "cxx", "c++", "hh",
                                          "hpp", "hxx", "inl", "tcc", "ipp", "cu",  "cuh",
                                          "f",   "for", "f77", "f90", "f95", "f03", "f08",
                                          "rs",  "go",  "zig", "d",   "upc", "s"};
    const char *dot = strrchr(basename(path), '.');
    for (size_t i = 0; dot && i < COUNT_OF(endings); i++)
        if (!strcasecmp(dot + 1, endings[i]))
            return true;
    return false;
}

static json_t *pack_line(const char *line)
{
    char text[MOST_COLUMNS + TAB_COLUMNS + 1];
    size_t size = 0;
    for (; *line && *line != '\n' && *line != '\r' && size < MOST_COLUMNS; line++) {
        do
            text[size++] = *line == '\t' ? ' ' : *line;
        while (*line == '\t' && size % TAB_COLUMNS);
    }
    text[size] = '\0';
    return packet_text(text);
}

// NULL if the line cannot be read.
static json_t *read_around(const char *path, json_int_t line, time_t started)
{
    char real[PATH_MAX];
    struct stat status;
    if (!realpath(path, real) || !is_source_name(real) || stat(real, &status) ||
        !S_ISREG(status.st_mode) || status.st_size > MOST_FILE_BYTES)
        return NULL;
    FILE *file = fopen(real, "re");
    if (!file)
        return NULL;
    json_t *lines = json_array();
    json_int_t first = line > LINES_AROUND ? line - LINES_AROUND : 1, number = 0;
    WEFT_SCOPED(memory_drop) char *text = NULL;
    for (size_t room = 0; number - LINES_AROUND < line && getline(&text, &room, file) >= 0;)
        if (++number >= first)
            json_array_append_new(lines, pack_line(text));
    fclose(file);
    if (number >= line)
        return json_pack("{sI so sb}", "first", first, "lines", lines, "changed",
                         started && status.st_mtime > started);
    json_decref(lines);
    return NULL;
}

void sources_pack(const struct report *report, struct packet *packet)
{
    const struct def_run *run = defs_run(trace_defs(report->trace));
    json_t *findings = json_object_get(json_object_get(packet->head, "report"), "findings");
    for (size_t i = 0; i < json_array_size(findings); i++) {
        json_t *finding = json_array_get(findings, i);
        const char *file = json_string_value(json_object_get(finding, "file"));
        json_int_t line = json_integer_value(json_object_get(finding, "line"));
        if (!file || line < 1)
            continue;
        WEFT_SCOPED(memory_drop)
        char *path =
            *file == '/' ? memory_text(file) : memory_printf("%s/%s", run->directory, file);
        json_t *source = read_around(path, line, (time_t)(run->started_unix_ns / 1000000000));
        if (source)
            json_object_set_new(finding, "source", source);
    }
}
