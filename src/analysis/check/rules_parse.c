// The grammar of a rule file. A line feed ends a rule unless the next word can only continue it.
#include "analysis/check/rules.h"
#include "analysis/check/rules_text.h"
#include "base/units.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>

#define BIT(trait) (1u << TRAIT_##trait)
#define OF_ALL (BIT(THREAD) | BIT(RANK) | BIT(PROCESS) | BIT(RUN))
#define OF_MESSAGE (BIT(NAME) | BIT(PEER) | BIT(TAG) | BIT(BYTES))
#define OF_ACCESS (BIT(NAME) | BIT(PEER) | BIT(OFFSET) | BIT(BYTES))
#define NOT_FOR_PER (BIT(BYTES) | BIT(DURATION))
#define NUMBER_MAX_BYTES 40

const struct verb_row verb_rows[VERB_LIMIT] = {
    {"enter", BIT(NAME), true},
    {"leave", BIT(NAME) | BIT(DURATION), true},
    {"lock", BIT(NAME), false},
    {"unlock", BIT(NAME), false},
    {"wait", BIT(NAME), false},
    {"notify", BIT(NAME), false},
    {"send", OF_MESSAGE, false},
    {"receive", OF_MESSAGE, false},
    {"collective", BIT(NAME) | BIT(BYTES), false},
    {"put", OF_ACCESS, false},
    {"get", OF_ACCESS, false},
    {"atomic", OF_ACCESS, false},
    {"read", BIT(BYTES) | BIT(DESCRIPTOR), false},
    {"write", BIT(BYTES) | BIT(DESCRIPTOR), false},
    {"value", BIT(NAME) | BIT(VALUE), true},
};

static const char *const trait_words[TRAIT_LIMIT] = {"thread",   "rank",   "peer",       "tag",
                                                     "bytes",    "offset", "descriptor", "value",
                                                     "duration", "name",   "process",    "run"};

// None of these can begin a rule.
static const char *const connectives[] = {
    "in",     "outside", "holding", "not", "where", "and",    "or",      "between",
    "always", "before",  "within",  "per", "while", "inside", "follows", "eventually"};

static bool sees_connective(const struct script *script)
{
    for (size_t i = 0; i < COUNT_OF(connectives); i++)
        if (script_sees(script, connectives[i]))
            return true;
    return false;
}

static bool is_at_rule_end(const struct script *script)
{
    return script_is_on_new_line(script) || *script->at == ';';
}

static bool parse_glob(struct script *script, const char *what, char **out)
{
    if (is_at_rule_end(script))
        return script_expected(script, what);
    return (*out = script_take_name(script, ";", what));
}

static enum trait take_trait(struct script *script, enum trait limit)
{
    for (enum trait trait = 0; trait < limit; trait++)
        if (script_takes(script, trait_words[trait]))
            return trait;
    return TRAIT_LIMIT;
}

// A number, and its unit even if a space comes between.
static bool take_amount(struct script *script, const char *what, char text[NUMBER_MAX_BYTES])
{
    const char *at = script->at;
    size_t length = strcspn(at, " \n#;");
    if (!strspn(at, "0123456789.-+") || length >= NUMBER_MAX_BYTES / 2)
        return script_expected(script, what);
    int used = snprintf(text, NUMBER_MAX_BYTES, "%.*s", (int)length, at);
    script_skip(script, length);
    length = strcspn(script->at, " \n#;");
    if (isdigit((unsigned char)text[used - 1]) && !is_at_rule_end(script) &&
        !sees_connective(script) && length < NUMBER_MAX_BYTES / 2) {
        snprintf(text + used, NUMBER_MAX_BYTES / 2, "%.*s", (int)length, script->at);
        script_skip(script, length);
    }
    for (; *text; text++)
        *text = (char)tolower((unsigned char)*text);
    return true;
}

static bool parse_time(struct script *script, double *time_s)
{
    const char *at = script->at;
    char text[NUMBER_MAX_BYTES];
    struct weft_error err;
    if (!take_amount(script, "a time such as 10ms", text))
        return false;
    if (!units_parse_time(text, time_s, &err))
        return script_fail(script, at, "%s", err.text);
    return isalpha((unsigned char)text[strlen(text) - 1]) || *time_s == 0 ||
           script_fail(script, at, "the time '%s' needs a unit: ns, us, ms, s, min or h", text);
}

static bool parse_number(struct script *script, enum trait trait, double *number)
{
    if (trait == TRAIT_DURATION)
        return parse_time(script, number);
    const char *at = script->at;
    char text[NUMBER_MAX_BYTES], *end;
    if (!take_amount(script, "a number", text))
        return false;
    *number = strtod(text, &end);
    if (!*end && isfinite(*number))
        return true;
    if (trait != TRAIT_BYTES && trait != TRAIT_OFFSET)
        return script_fail(script, at, "'%s' is not a number", text);
    uint64_t bytes;
    struct weft_error err;
    if (!units_parse_size(text, &bytes, &err))
        return script_fail(script, at, "%s", err.text);
    *number = (double)bytes;
    return true;
}

static bool parse_comparison(struct script *script, enum verb verb, struct condition *out)
{
    static const struct {
        const char *sign;
        unsigned relation;
    } signs[] = {{"<=", RELATION_LESS | RELATION_EQUAL},
                 {">=", RELATION_GREATER | RELATION_EQUAL},
                 {"!=", RELATION_LESS | RELATION_GREATER},
                 {"==", RELATION_EQUAL},
                 {"=", RELATION_EQUAL},
                 {"<", RELATION_LESS},
                 {">", RELATION_GREATER}};
    const char *at = script->at;
    out->kind = CONDITION_WHERE;
    out->trait = take_trait(script, TRAIT_NAME);
    if (out->trait == TRAIT_LIMIT)
        return script_expected(
            script, "thread, rank, peer, tag, bytes, offset, descriptor, value or duration");
    if (!((verb_rows[verb].traits | OF_ALL) >> out->trait & 1))
        return script_fail(script, at, "'%s' events have no %s", verb_rows[verb].word,
                           trait_words[out->trait]);
    for (size_t i = 0; i < COUNT_OF(signs) && !out->relation; i++)
        out->relation = script_takes(script, signs[i].sign) ? signs[i].relation : 0;
    return out->relation ? parse_number(script, out->trait, &out->number)
                         : script_expected(script, "=, !=, <, <=, > or >=");
}

// In "between send where tag = 1 and value x", the `and` is the rule's.
static bool takes_further_comparison(struct script *script)
{
    struct script ahead = *script;
    return script_takes(&ahead, "and") && take_trait(&ahead, TRAIT_NAME) != TRAIT_LIMIT &&
           *ahead.at && strchr("<>=!", *ahead.at) && script_takes(script, "and");
}

static bool parse_conditions(struct script *script, struct pattern *pattern)
{
    for (bool compares = false;;) {
        const char *at = script->at;
        struct condition condition = {0};
        script_takes(script, "while");
        condition.negated = script_takes(script, "not");
        bool is_sound, is_bare = script->at == at;
        compares = is_bare && (script_takes(script, "where") ||
                               (compares && takes_further_comparison(script)));
        if (compares) {
            is_sound = parse_comparison(script, pattern->verb, &condition);
        } else if (script_takes(script, "holding")) {
            condition.kind = CONDITION_HOLDING;
            is_sound = parse_glob(script, "a lock's name, or *", &condition.glob);
        } else if (script_sees(script, "in") || script_sees(script, "inside") ||
                   script_sees(script, "outside")) {
            condition.negated ^= script_sees(script, "outside");
            script_skip(script, strspn(script->at, "deinostuDEINOSTU"));
            is_sound = parse_glob(script, "a function's name", &condition.glob);
        } else {
            return is_bare || script_expected(script, "'in' or 'holding'");
        }
        vector_push(&pattern->conditions, condition);
        if (!is_sound)
            return false;
        if (pattern->conditions.count > RULE_MAX_PARTS)
            return script_fail(script, at, "an event may have %d conditions", RULE_MAX_PARTS);
    }
}

static bool parse_pattern(struct script *script, struct pattern *pattern)
{
    while (pattern->verb < VERB_LIMIT && !script_takes(script, verb_rows[pattern->verb].word))
        pattern->verb++;
    if (pattern->verb == VERB_LIMIT)
        return script_expected(script,
                               "an event (enter, leave, lock, unlock, wait, notify, send, "
                               "receive, collective, put, get, atomic, read, write, value)");
    const struct verb_row *verb = &verb_rows[pattern->verb];
    bool has_name = verb->needs_name || (verb->traits & BIT(NAME) && !is_at_rule_end(script) &&
                                         !sees_connective(script));
    return (!has_name || parse_glob(script, "a name, or *", &pattern->glob)) &&
           parse_conditions(script, pattern);
}

static bool parse_event(struct script *script, struct event_choice *out)
{
    const char *from = script->at;
    do {
        if (out->patterns.count == RULE_MAX_PARTS)
            return script_fail(script, script->at, "an event may have %d alternatives",
                               RULE_MAX_PARTS);
        vector_push(&out->patterns, (struct pattern){0});
        if (!parse_pattern(script, vector_last(&out->patterns)))
            return false;
    } while (script_takes(script, "or"));
    out->text = script_since(script, from);
    return true;
}

static bool parse_form(struct script *script, struct rule *rule)
{
    struct event_choice *sides = rule->sides;
    if (script_takes(script, "never")) {
        if (!parse_event(script, &sides[SIDE_SUBJECT]))
            return false;
        if (!script_takes(script, "between"))
            return true;
        rule->form = FORM_BETWEEN;
        return parse_event(script, &sides[SIDE_OTHER]) &&
               (script_takes(script, "and") || script_expected(script, "'and'")) &&
               parse_event(script, &sides[SIDE_CLOSER]);
    }
    if (!parse_event(script, &sides[SIDE_OTHER]))
        return false;
    if (script_takes(script, "always before") || script_takes(script, "before"))
        rule->form = FORM_BEFORE;
    else if (script_takes(script, "eventually follows") || script_takes(script, "always follows") ||
             script_takes(script, "follows"))
        rule->form = FORM_FOLLOWS;
    else
        return script_expected(script, "'always before' or 'eventually follows'");
    return parse_event(script, &sides[SIDE_SUBJECT]);
}

static bool parse_per(struct script *script, struct rule *rule)
{
    do {
        const char *at = script->at;
        enum trait trait = take_trait(script, TRAIT_LIMIT);
        if (trait == TRAIT_LIMIT)
            return script_expected(script, "thread, process, rank, run, name, peer, tag, offset, "
                                           "descriptor or value");
        if (NOT_FOR_PER >> trait & 1)
            return script_fail(script, at, "'per' does not take %s", trait_words[trait]);
        for (size_t side = 0; side < SIDE_LIMIT; side++)
            VECTOR_EACH (pattern, &rule->sides[side].patterns)
                if (!((verb_rows[pattern->verb].traits | OF_ALL) >> trait & 1))
                    return script_fail(script, at, "'%s' events have no %s",
                                       verb_rows[pattern->verb].word, trait_words[trait]);
        rule->per |= 1u << trait;
    } while (script_takes(script, ",") || script_takes(script, "and"));
    return true;
}

static bool parse_limits(struct script *script, struct rule *rule)
{
    for (;;) {
        const char *at = script->at;
        if (script_takes(script, "per")) {
            if (!parse_per(script, rule))
                return false;
        } else if (!script_takes(script, "within")) {
            break;
        } else if (rule->form == FORM_NEVER || rule->form == FORM_BETWEEN) {
            return script_fail(script, at,
                               "'within' goes with 'always before' and 'eventually follows'");
        } else if (isfinite(rule->within_s)) {
            return script_fail(script, at, "this rule has a 'within' already");
        } else if (!parse_time(script, &rule->within_s)) {
            return false;
        }
    }
    rule->per |= rule->per & OF_ALL ? 0 : BIT(PROCESS);
    if (script_takes(script, ";") || (script_is_on_new_line(script) && !sees_connective(script)))
        return true;
    script->end = script->at; // the fault is here, even on a new line
    return script_expected(script, "the end of the rule");
}

// NAME: or "A NAME":, perhaps after the word `rule`.
static bool parse_label(struct script *script, struct rule *rule)
{
    struct script ahead = *script;
    bool is_announced = script_takes(&ahead, "rule") && *ahead.at != ':';
    ahead = is_announced ? ahead : *script;
    char *name = script_take_name(&ahead, ":", "the rule's name");
    if (name && !script_is_on_new_line(&ahead) && script_takes(&ahead, ":")) {
        *script = ahead;
        rule->name = name;
        return true;
    }
    free(name);
    return !is_announced || (name && script_expected(&ahead, "':'"));
}

static bool parse_rule(struct script *script, struct rules *rules)
{
    const char *at = script->end = script->at;
    if (rules->all.count == RULES_MAX)
        return script_fail(script, at, "a file may have %d rules", RULES_MAX);
    vector_push(&rules->all, (struct rule){.line = script_line(script, at), .within_s = INFINITY});
    struct rule *rule = vector_last(&rules->all);
    if (!parse_label(script, rule))
        return false;
    for (const struct rule *other = rules->all.items; rule->name && other < rule; other++)
        if (!strcmp(other->name, rule->name))
            return script_fail(script, at, "the rule on line %zu has this name already",
                               (size_t)other->line);
    rule->name = rule->name ? rule->name : memory_printf("line %zu", (size_t)rule->line);
    const char *from = script->at;
    if (!parse_form(script, rule) || !parse_limits(script, rule))
        return false;
    rule->text = script_since(script, from);
    rule->text[strlen(rule->text) - (script->end[-1] == ';')] = '\0';
    return true;
}

bool rules_parse(const char *path, const void *bytes, size_t size, struct rules *out,
                 struct weft_error *err)
{
    if (size > RULES_MAX_BYTES)
        return weft_fail(err, WEFT_ERR_USAGE, "%s is over the 1 MiB that a rule file may have",
                         path);
    WEFT_SCOPED(script_fini) struct script script = {.path = path, .err = err};
    if (!script_open(&script, bytes, size))
        return false;
    size_t before = out->all.count;
    while (*script.at)
        if (!parse_rule(&script, out))
            return false;
    return out->all.count > before || script_fail(&script, script.text, "the file has no rules");
}

bool rules_load(const char *path, struct rules *out, struct weft_error *err)
{
    FILE *in = strcmp(path, "-") ? fopen(path, "re") : stdin;
    if (!in)
        return weft_fail_errno(err, "cannot open %s", path);
    WEFT_SCOPED(memory_drop) char *bytes = memory_resize(NULL, RULES_MAX_BYTES + 1, 1);
    size_t size = fread(bytes, 1, RULES_MAX_BYTES + 1, in);
    bool is_read = !ferror(in) || weft_fail_errno(err, "cannot read %s", path);
    if (in != stdin)
        fclose(in);
    return is_read && rules_parse(in == stdin ? "stdin" : path, bytes, size, out, err);
}

static void event_fini(struct event_choice *event)
{
    VECTOR_EACH (pattern, &event->patterns) {
        VECTOR_EACH (condition, &pattern->conditions)
            free(condition->glob);
        vector_fini(&pattern->conditions);
        free(pattern->glob);
    }
    vector_fini(&event->patterns);
    free(event->text);
}

void rules_fini(struct rules *rules)
{
    VECTOR_EACH (rule, &rules->all) {
        for (size_t side = 0; side < SIDE_LIMIT; side++)
            event_fini(&rule->sides[side]);
        free(rule->name);
        free(rule->text);
    }
    vector_fini(&rules->all);
}
