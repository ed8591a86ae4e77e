// Parses a rule file: it has an error of usage, or whole rules.
#include "analysis/check/rules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    WEFT_SCOPED(rules_fini) struct rules rules = {0};
    struct weft_error err = {0};
    if (!rules_parse("f", data, size, &rules, &err)) {
        if (err.code != WEFT_ERR_USAGE || *err.text != 'f')
            abort();
        return 0;
    }
    VECTOR_EACH (rule, &rules.all) {
        const struct event_choice *subject = &rule->sides[SIDE_SUBJECT];
        if (!*rule->name || !subject->patterns.count || !*subject->text || !*rule->text ||
            strchr(rule->text, '\n') || !rule->per || !(rule->within_s >= 0))
            abort();
    }
    return 0;
}
