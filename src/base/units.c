#include "base/units.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool units_parse_time(const char *text, double *time_s, struct weft_error *err)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"", 1},      {"s", 1},  {"ms", 1e-3}, {"us", 1e-6}, {"\u00b5s", 1e-6},
                 {"ns", 1e-9}, {"m", 60}, {"min", 60},  {"h", 3600}};
    char *unit;
    double value = strtod(text, &unit);
    bool is_number = unit > text && (isdigit((unsigned char)*text) || *text == '.');
    for (size_t i = 0; is_number && i < COUNT_OF(units); i++) {
        *time_s = value * units[i].seconds;
        if (!strcmp(unit + (*unit == ' '), units[i].name) && isfinite(*time_s))
            return true;
    }
    return weft_fail(err, WEFT_ERR_USAGE, "'%s' is not a time such as 1.5s, 200ms, 50us or 2min",
                     text);
}

const char *units_read_number(const char *text, double *number)
{
    char *end;
    *number = strtod(text, &end);
    if (end == text || strspn(text, " 0123456789.") < (size_t)(end - text))
        return NULL;
    return end + strspn(end, " ");
}

bool units_parse_size(const char *text, uint64_t *bytes, struct weft_error *err)
{
    static const char prefixes[] = "KMGT";
    double size;
    const char *unit = units_read_number(text, &size);
    const char *prefix = unit && *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    if (prefix) {
        size = ldexp(size, 10 * (int)(prefix - prefixes + 1));
        unit += strcasecmp(unit + 1, "iB") ? 1 : 2;
    }
    if (!unit || (*unit && strcasecmp(unit, "B") != 0) || size > 0x1p62)
        return weft_fail(err, WEFT_ERR_USAGE, "'%s' is not a size such as 500M or 2G", text);
    *bytes = (uint64_t)size;
    return true;
}
