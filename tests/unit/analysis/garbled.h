// Diagnoses and checks a run whose records are chosen by any bytes, for what must hold of all.
#pragma once

#include "analysis/verdicts.h"
#include "output/check.h"
#include "output/sections.h"

#define GARBLED_THREADS 4

struct dice {
    const uint8_t *at, *end;
};

static inline uint64_t roll(struct dice *dice, uint64_t limit)
{
    return dice->at < dice->end ? *dice->at++ % limit : 0;
}

static inline void define_garbled(struct stream *s)
{
    for (uint64_t rank = 0; rank < 2; rank++) {
        as_rank(s, rank, 2);
        as_thread(s, "worker", 0);
    }
    define_members(s, COMMUNICATOR_INTER, 2, "1,0");
    define_members(s, COMMUNICATOR_GROUP, 900, "");
    for (enum object_type type = OBJECT_MUTEX; type <= OBJECT_FUTEX; type++)
        define_object(s, type, "object");
    defs_add(&s->defs, DEFS_TEXT, &(struct def_text){"text"});
    open_call(s, "MPI_Any");
    open_call(s, "pthread_any");
    region_named(s, "pause", ROLE_PSEUDO, MODEL_TOOL, STATE_TOOL);
    region_named(s, "idle", ROLE_PSEUDO, MODEL_OPENMP, STATE_IDLE);
    region_named(s, "parallel", ROLE_PARALLEL, MODEL_OPENMP, STATE_RUNNING);
    region_named(s, "barrier", ROLE_BARRIER, MODEL_OPENMP, STATE_SYNC);
    region_named(s, "taskwait", ROLE_TASK_WAIT, MODEL_OPENMP, STATE_SYNC);
    region_named(s, "task", ROLE_TASK, MODEL_OPENMP, STATE_RUNNING);
    region_named(s, "waitpid", ROLE_CALL, MODEL_POSIX, STATE_SYNC);
    region_named(s, "read", ROLE_CALL, MODEL_POSIX, STATE_IO);
    leave(s, 0);
    leave(s, 0);
}

static inline uint64_t garbled_field(struct stream *s, struct dice *dice, enum field_type type)
{
    static const uint64_t odd[] = {PEER_ALL, PEER_NONE, 17, 18, 1 << 20, UINT64_MAX};
    static const enum defs_table tables[] = {[FIELD_REGION] = DEFS_REGION,
                                             [FIELD_SITE] = DEFS_SITE,
                                             [FIELD_OBJECT] = DEFS_OBJECT,
                                             [FIELD_TID] = DEFS_THREAD,
                                             [FIELD_HANDLE] = DEFS_THREAD,
                                             [FIELD_TEXT] = DEFS_TEXT,
                                             [FIELD_COMMUNICATOR] = DEFS_COMMUNICATOR,
                                             [FIELD_WINDOW] = DEFS_WINDOW};
    enum defs_table table = tables[type];
    if (table)
        return roll(dice, defs_count(&s->defs, table));
    uint64_t choice = roll(dice, 256);
    if (choice >= 256 - 4 * COUNT_OF(odd))
        return odd[choice % COUNT_OF(odd)];
    return type == FIELD_DURATION ? choice * 20000 : choice % (choice < 200 ? 3 : 16);
}

static inline void write_garbled(struct stream *s, struct dice *dice)
{
    size_t depths[GARBLED_THREADS + 1] = {0};
    while (dice->at < dice->end) {
        uint64_t choice = roll(dice, 256),
                 kind = EVENT_THREAD_CREATE + roll(dice, EVENT_TASK_LEFT_IN - EVENT_THREAD_CREATE);
        if (kind >= EVENT_SAMPLE && kind <= EVENT_COST && choice & 8)
            kind += EVENT_LOCK_RENEW - EVENT_SAMPLE;
        s->thread = 1 + choice % GARBLED_THREADS;
        uint64_t time = thread_now(s) + (choice & 4 ? 0 : 1u << roll(dice, 24)),
                 fields[RECORD_MAX_FIELDS];
        if (choice >= 192) {
            enter(s, time, 1 + (uint32_t)(kind % (s->defs.regions.count - 1)));
            depths[s->thread]++;
        } else if (choice >= 112 && depths[s->thread]) {
            leave(s, time);
            depths[s->thread]--;
        } else if (kind != EVENT_MEASURE_OFF && kind != EVENT_MEASURE_ON) {
            for (unsigned i = 0; i < record_layout(kind)->field_count; i++)
                fields[i] = garbled_field(s, dice, record_layout(kind)->fields[i].type);
            put_record(s, time, (uint32_t)kind, fields);
        }
    }
}

static inline void diagnose_garbled(const uint8_t *bytes, size_t size)
{
    static const struct change changes[] = {
        {CHANGE_FASTER, "*", 50}, {CHANGE_BALANCE, "main", 0}, {CHANGE_FREE_LOCK, "*", 0}};
    struct dice dice = {bytes, bytes + size};
    struct selection selection = {0};
    STREAM(s);
    define_garbled(s);
    if (roll(&dice, 4) == 1)
        vector_push(&selection.regions, "main");
    write_garbled(s, &dice);
    s->thread = 1;
    work(s, "main", 1);
    finish(s);
    WEFT_SCOPED(report_fini)
    struct report report =
        diagnose_with(selection, (struct diagnosis_options){.changes = changes,
                                                            .change_count = COUNT_OF(changes)});
    const struct diagnosis_tables *tables = &report.diagnosis;
    double length_s = report.run.wall_s * (1 + 1e-9);
    assert_true(on_path_s(&report, NULL) <= length_s);
    assert_true(tables->summary.waiting_s <= GARBLED_THREADS * length_s);
    assert_true(!tables->efficiency.present ||
                (tables->efficiency.parallel > 0 && tables->efficiency.parallel <= 1 + 1e-9));
    VECTOR_EACH (row, &tables->predictions)
        assert_true(isfinite(row->predicted_s));

    char *text;
    FILE *out = open_memstream(&text, &size);
    text_print_report(&report, &(struct text_options){TEXT_DIAGNOSED_SECTIONS & ~1u, SIZE_MAX},
                      out);
    VERDICTS(verdicts, "never lock or put in main holding * between enter * and leave *\n"
                       "send or get follows receive or write within 1ms per run\n"
                       "value * or wait before collective or notify or atomic per name, rank\n");
    text_print_checks(&verdicts.checks, SIZE_MAX, out);
    json_print_checks(&verdicts.checks, out);
    assert_int_equal(fclose(out), 0);
    free(text);
}
