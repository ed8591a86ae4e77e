#include "import/paraver/header.h"

#include <strings.h>
#include <time.h>

#define END_LIMIT_NS (UINT64_C(1) << 62)

// Extrae writes the local time, and no zone.
static uint64_t date_to_unix_ns(const char *text)
{
    static const char *const forms[] = {"(%d/%m/%y at %H:%M", "(%d/%m/%Y at %H:%M"};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        struct tm date = {.tm_isdst = -1};
        time_t seconds = strptime(text, forms[i], &date) ? mktime(&date) : 0;
        if (seconds > 0 && seconds <= UINT32_MAX)
            return (uint64_t)seconds * 1000000000;
    }
    return 0;
}

static bool take_end(struct header *header, const char **at)
{
    static const struct {
        const char *suffix;
        uint64_t ns;
    } units[] = {{"_ns:", 1}, {"_us:", 1000}, {"_ms:", 1000000}, {":", 1000}};
    uint64_t end;
    if (!number_take(at, &end))
        return false;
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        size_t length = strlen(units[i].suffix);
        if (!strncmp(*at, units[i].suffix, length) && end < END_LIMIT_NS / units[i].ns) {
            *at += length;
            header->unit_ns = units[i].ns;
            header->end_ns = end * units[i].ns;
            return true;
        }
    }
    return false;
}

// Weft has no use for the CPUs.
static bool skip_nodes(const char **at)
{
    uint64_t count;
    if (!number_take(at, &count))
        return false;
    if (sign_take(at, '(')) {
        *at += strspn(*at, "0123456789,");
        if (!sign_take(at, ')'))
            return false;
    }
    return sign_take(at, ':');
}

static bool take_application(struct header *header, const char **at, const struct lines *lines)
{
    size_t number = header->applications.count + 1, first = header->processes.count;
    uint64_t count, threads, node, communicators;
    if (!sign_take(at, ':') || !number_take(at, &count) || !count || !sign_take(at, '('))
        return lines_fail(lines, "the header lacks the tasks of application %zu", number);
    for (size_t task = 1; task <= count; task++) {
        if (!number_take(at, &threads) || !sign_take(at, ':') || !number_take(at, &node) ||
            !sign_take(at, task < count ? ',' : ')'))
            return lines_fail(lines, "the header has no THREADS:NODE for task %zu of %zu", task,
                              (size_t)count);
        if (threads > ROW_LIMIT - header->rows || header->processes.count == ROW_LIMIT)
            return lines_fail(lines, "the header has more than %u threads", ROW_LIMIT);
        vector_push(&header->processes, (struct prv_process){(uint32_t)number - 1, header->rows,
                                                             (uint32_t)threads, node});
        header->rows += (uint32_t)threads;
    }
    vector_push(&header->applications, (struct prv_application){(uint32_t)first, (uint32_t)count});
    return !sign_take(at, ',') || number_take(at, &communicators) ||
           lines_fail(lines, "the header lacks the number of communicators");
}

bool prv_header_read(struct header *header, struct lines *lines)
{
    const char *at;
    do
        at = lines_next(lines);
    while (at && *at == '#' &&
           strncasecmp(at, PRV_SIGNATURE " (", strlen(PRV_SIGNATURE) + 2) != 0 &&
           strncasecmp(at, PRV_SIGNATURE "(", strlen(PRV_SIGNATURE) + 1) != 0);
    if (lines->err->code)
        return false;
    if (!at || *at != '#') {
        lines->number += !lines->number;
        return lines_fail(lines, "no Paraver header, which begins with \"" PRV_SIGNATURE " (\"");
    }
    header->started_unix_ns = date_to_unix_ns(strchr(at, '('));
    at += strcspn(at, ")");
    uint64_t count;
    if (!sign_take(&at, ')') || !sign_take(&at, ':') || !take_end(header, &at))
        return lines_fail(lines, "the header has no length, such as 1000_ns, after its date");
    if (!skip_nodes(&at))
        return lines_fail(lines, "the header's list of nodes is malformed");
    if (!number_take(&at, &count) || !count)
        return lines_fail(lines, "the header lacks the number of applications");
    while (count--)
        if (!take_application(header, &at, lines))
            return false;
    return !*at || lines_fail(lines, "the header goes on after its last application");
}

void prv_header_fini(struct header *header)
{
    vector_fini(&header->applications);
    vector_fini(&header->processes);
}
