// The .pcf: the names of states, event types and values.
#include "analysis/results.h"
#include "base/text.h"
#include "output/paraver/sheet.h"

#include <inttypes.h>

// The colours of Extrae's event types, which Paraver shows on their flags.
#define COLOUR_PLAIN 0
#define COLOUR_COUNTER 7

#define LINE_OF(type) ((type) + PRV_LINE_AFTER_FUNCTION)
#define PHASES "0 Free\n3 Asking\n5 Releasing\n6 Held\n"
#define BEGIN_END "0 End\n1 Begin\n"

static const struct fixed_type {
    uint32_t type;
    const char *label;
    const char *rest; // of its block
} fixed_types[] = {
    {PRV_APPLICATION, "Application", BEGIN_END},
    {PRV_TRACING, "Tracing", "0 Disabled\n1 Enabled\n"},
    {PRV_IO_DESCRIPTOR, "I/O descriptor", NULL},
    {PRV_IO_BYTES, "I/O size", NULL},
    {PRV_MPI_IO_BYTES, "MPI-IO size in bytes", NULL},
    {PRV_RMA_BYTES, "One-sided size", NULL},
    {PRV_RMA_TARGET, "One-sided target rank", NULL},
    {PRV_RMA_OFFSET, "One-sided target offset in bytes", NULL},
    {PRV_SENT_BYTES, "Send Size in MPI Global OP", NULL},
    {PRV_RECEIVED_BYTES, "Recv Size in MPI Global OP", NULL},
    {PRV_IS_ROOT, "Root in MPI Global OP", NULL},
    {PRV_COMMUNICATOR, "Communicator in MPI Global OP", NULL},
    {PRV_SHMEM_SENT, "OpenSHMEM outgoing bytes", NULL},
    {PRV_SHMEM_RECEIVED, "OpenSHMEM incoming bytes", NULL},
    {PRV_OMP_PARALLEL, "Parallel (OMP)", "0 End\n3 REGION\n"},
    {PRV_OMP_WORKSHARE, "Worksharing (OMP)", "0 End\n4 DO\n5 SECTIONS\n6 SINGLE\n7 MASTER\n"},
    {PRV_OMP_BARRIER, "OpenMP barrier", BEGIN_END},
    {PRV_OMP_NAMED_LOCK, "OpenMP named lock", PHASES},
    {PRV_OMP_UNNAMED_LOCK, "OpenMP unnamed lock", PHASES},
    {PRV_OMP_NEXT_CHUNK, "OpenMP work distribution", BEGIN_END},
    {PRV_OMP_JOIN, "OpenMP join", "0 End\n1 Join with a wait\n"},
    {PRV_OMP_TASKWAIT, "OpenMP taskwait", BEGIN_END},
    {PRV_OMP_TASKGROUP, "OpenMP taskgroup", "0 End\n2 Waiting at its end\n"},
    {PRV_OMP_TASK_ID, "OpenMP task identifier", NULL},
    {PRV_OMP_TASKLOOP, "OpenMP taskloop", BEGIN_END},
    {PRV_OMP_LOCK_ADDRESS, "OpenMP named lock's address", NULL},
    {PRV_OMP_ORDERED, "OpenMP ordered section", PHASES},
    {PRV_OMP_TASKYIELD, "OpenMP taskyield", BEGIN_END},
    {PRV_OWN_NO_CALL, "Weft: the next region is resumed or suspended, with no call or return",
     NULL},
    {PRV_OWN_TASK, "Weft: number of the task that the thread runs", NULL},
    {PRV_OWN_LIFE, "Weft: number of this row's task", NULL},
    {PRV_OWN_TASK_THREAD, "Weft: thread that runs the task, from 1", NULL},
    {PRV_OWN_TASK_WAKER, "Weft: task that ends this wait", NULL},
    {PRV_OWN_TASK_UNSURE, "Weft: the task's state is an estimate", "0 Seen\n1 Estimate\n"},
    {PRV_OWN_COST, "Weft: estimated cost since the last such event, in ns", NULL},
    {PRV_OWN_COST_SHARE, "Weft: that cost in hundredths of a percent of the time", NULL},
    {PRV_OWN_HOOKS_OUT, "Weft gap: groups of calls that are not seen", NULL},
    {PRV_OWN_FUNCTIONS_OUT, "Weft gap: functions of the process that are not traced", NULL},
    {PRV_OWN_SUMMED_CALLS, "Weft gap: earlier calls that have no events", NULL},
    {PRV_OWN_SUMMED_TIME, "Weft gap: time of such calls, in ns", NULL},
    {PRV_OWN_HEAP, "Weft: heap in use by the process, in bytes", NULL},
    {PRV_OWN_HEAP_ERROR, "Weft: error of that estimate, in bytes", NULL},
    {PRV_OWN_LOCK, "Weft: other lock", PHASES},
};

static void write_type(FILE *out, uint32_t type, const char *label)
{
    fprintf(out, "%d %u %s\n", COLOUR_PLAIN, type, label);
}

static void begin_block(FILE *out)
{
    fputs("\nEVENT_TYPE\n", out);
}

static void write_value(FILE *out, uint64_t value, const char *name)
{
    fprintf(out, "%" PRIu64 " ", value);
    text_print(out, name[strspn(name, " ")] ? name : "Unresolved");
    fputc('\n', out);
}

static void write_states(FILE *out)
{
    fputs("DEFAULT_OPTIONS\n\nLEVEL THREAD\nUNITS NANOSEC\nLOOK_BACK 100\nSPEED 1\n"
          "FLAG_ICONS ENABLED\nNUM_OF_STATE_COLORS 1000\nYMAX_SCALE 44\n\n"
          "DEFAULT_SEMANTIC\n\nTHREAD_FUNC State As Is\n\nSTATES\n",
          out);
    for (unsigned state = 0; state < PRV_STATE_LIMIT; state++)
        if (prv_state(state).name)
            write_value(out, state, prv_state(state).name);
    fputs("\nSTATES_COLOR\n", out);
    for (unsigned state = 0; state < PRV_STATE_LIMIT; state++) {
        uint32_t colour = prv_state(state).colour;
        if (prv_state(state).name)
            fprintf(out, "%u {%u,%u,%u}\n", state, colour >> 16, colour >> 8 & 255, colour & 255);
    }
}

static void write_calls(const struct sheet *sheet, FILE *out)
{
    static const struct fixed_type types[] = {
        {PRV_MPI_POINT, "MPI Point-to-point", "Outside MPI"},
        {PRV_MPI_COLLECTIVE, "MPI Collective Comm", "Outside MPI"},
        {PRV_MPI_OTHER, "MPI Other", "Outside MPI"},
        {PRV_MPI_RMA, "MPI One-sided", "Outside MPI"},
        {PRV_MPI_IO, "MPI I/O", "Outside MPI"},
        {PRV_SHMEM_CALL, "OpenSHMEM call", "Outside OpenSHMEM"},
        {PRV_PTHREAD_CALL, "pthread call", "Outside pthread call"},
        {PRV_IO_CALL, "I/O call", "Outside I/O"},
    };
    for (const struct fixed_type *type = types; type < types + COUNT_OF(types); type++) {
        bool has_begun = false;
        VECTOR_EACH (call, &sheet->calls) {
            if (call->type != type->type)
                continue;
            if (!has_begun) {
                begin_block(out);
                write_type(out, type->type, type->label);
                fprintf(out, "VALUES\n0 %s\n", type->rest);
            }
            has_begun = true;
            write_value(out, call->value, call->name);
        }
    }
}

static void write_regions(const struct sheet *sheet, FILE *out)
{
    const struct defs *defs = sheet->defs;
    begin_block(out);
    write_type(out, PRV_USER_FUNCTION, "User function");
    fputs("VALUES\n0 End\n", out);
    for (size_t id = 1; id < defs->regions.count; id++)
        if (sheet->looks[id].type == PRV_USER_FUNCTION)
            write_value(out, id, defs->regions.items[id].name);

    begin_block(out);
    write_type(out, PRV_OWN_REGION, "Weft: call or construct");
    write_type(out, PRV_OWN_UNTIMED_CALL, "Weft: call whose return was not seen");
    write_type(out, PRV_OWN_TASK_REGION, "Weft: function, call or construct of this row's task");
    for (uint32_t depth = 0; depth < sheet->sample_depth; depth++)
        fprintf(out,
                depth ? "%d %u Sampled caller %u, further out than the last\n"
                      : "%d %u Sampled function\n",
                COLOUR_PLAIN, PRV_SAMPLED_FUNCTION + depth, depth);
    fputs("VALUES\n0 End\n", out);
    for (size_t id = 0; id < defs->regions.count; id++)
        if (sheet->used_regions[id])
            write_value(out, id + 1, defs->regions.items[id].name);
}

// The caller frees it.
static char *address_of(const struct defs *defs, const struct def_site *site)
{
    const char *module = defs->modules.items[site->module].name;
    return *module ? memory_printf("%s+0x%" PRIx64, module, site->address)
                   : memory_text("Unresolved");
}

static void write_sites(const struct sheet *sheet, FILE *out)
{
    static const struct fixed_type types[] = {
        {PRV_OMP_FUNCTION, "Executed OpenMP parallel function", NULL},
        {PRV_OMP_TASK, "Executed OpenMP task function", NULL},
        {PRV_OMP_TASK_CREATE, "Instantiated OpenMP task function", NULL},
        {PRV_PTHREAD_FUNCTION, "pthread function", NULL},
    };
    const struct defs *defs = sheet->defs;
    begin_block(out);
    for (size_t i = 0; i < COUNT_OF(types); i++)
        write_type(out, types[i].type, types[i].label);
    write_type(out, PRV_CALLER + 1, "Caller at level 1");
    fputs("VALUES\n0 End\n", out);
    for (size_t id = 0; id < defs->sites.count; id++) {
        if (!sheet->used_sites[id])
            continue;
        const struct def_site *site = &defs->sites.items[id];
        WEFT_SCOPED(memory_drop) char *address = address_of(defs, site);
        write_value(out, id + 1, *site->function ? site->function : address);
    }

    begin_block(out);
    for (size_t i = 0; i < COUNT_OF(types); i++)
        fprintf(out, "%d %u %s line and file\n", COLOUR_PLAIN, LINE_OF(types[i].type),
                types[i].label);
    write_type(out, LINE_OF(PRV_USER_FUNCTION), "User function line and file");
    write_type(out, PRV_SAMPLED_LINE, "Sampled line and file");
    write_type(out, PRV_CALLER_LINE + 1, "Caller line at level 1");
    fputs("VALUES\n0 End\n", out);
    for (size_t id = 0; id < defs->sites.count; id++) {
        const struct def_site *site = &defs->sites.items[id];
        const char *module = defs->modules.items[site->module].name;
        if (!sheet->used_sites[id])
            continue;
        WEFT_SCOPED(memory_drop) char *address = address_of(defs, site);
        WEFT_SCOPED(memory_drop)
        char *label = site->line ? memory_printf("%" PRIu64 " (%s%s%s)", site->line, site->file,
                                                 *module ? ", " : "", module)
                                 : memory_printf("0 (%s)", address);
        write_value(out, id + 1, label);
    }
}

static void write_objects(const struct sheet *sheet, FILE *out)
{
    begin_block(out);
    write_type(out, PRV_OWN_LOCK_OBJECT, "Weft: lock that was last taken");
    write_type(out, PRV_OWN_TASK_OBJECT, "Weft: what the task is blocked on");
    fputs("VALUES\n0 None\n", out);
    for (size_t id = 0; id < sheet->defs->objects.count; id++) {
        const struct def_object *object = &sheet->defs->objects.items[id];
        if (!sheet->used_objects[id])
            continue;
        WEFT_SCOPED(memory_drop)
        char *label =
            *object->name || !object->address
                ? memory_printf("%s %s", object_word(object->type), object->name)
                : memory_printf("%s 0x%" PRIx64, object_word(object->type), object->address);
        write_value(out, id + 1, label);
    }
}

static void write_metric(FILE *out, uint64_t type, const char *name, int decimals)
{
    begin_block(out);
    fprintf(out, "%d ", COLOUR_PLAIN);
    write_value(out, type, name);
    if (decimals)
        fprintf(out, "PRECISION %d\n", decimals);
}

static void write_texts(const struct sheet *sheet, FILE *out)
{
    const struct defs *defs = sheet->defs;
    begin_block(out);
    write_type(out, PRV_OWN_TASK_ENTRY, "Weft: entry function of the task that the thread runs");
    write_type(out, PRV_OWN_LIFE_ENTRY, "Weft: entry function of this row's task");
    fputs("VALUES\n0 No task\n", out);
    for (size_t id = 0; id < defs->texts.count; id++)
        if (sheet->used_entries[id])
            write_value(out, id + 1, tracks_entry_name(&sheet->tracks, id));
    for (size_t id = 0; id < defs->texts.count; id++) {
        if (!sheet->metrics[id].is_used)
            continue;
        const char *name = defs->texts.items[id].text;
        write_metric(out, PRV_OWN_METRIC + id, name, sheet->metrics[id].decimals);
        if (sheet->metrics[id].is_used_by_tasks) {
            WEFT_SCOPED(memory_drop) char *label = memory_printf("%s, by task", name);
            write_metric(out, PRV_OWN_TASK_METRIC + id, label, sheet->metrics[id].decimals);
        }
    }
}

static void write_counters(const struct sheet *sheet, FILE *out)
{
    for (size_t id = 1; id < sheet->defs->counters.count && id <= COUNTERS_MAX; id++) {
        const char *name = sheet->defs->counters.items[id].name;
        const struct prv_counter *known = prv_counter(sheet->counter_types[id - 1]);
        WEFT_SCOPED(memory_drop)
        char *label = known->type ? memory_printf("%s [%s]", known->papi, name) : memory_text(name);
        begin_block(out);
        fprintf(out, "%d ", COLOUR_COUNTER);
        write_value(out, sheet->counter_types[id - 1], label);
    }
}

static void write_records(const struct sheet *sheet, FILE *out)
{
    begin_block(out);
    write_type(out, PRV_OWN_RECORD, "Weft record");
    fputs("VALUES\n", out);
    for (uint32_t kind = 0; kind < EVENT_KIND_LIMIT; kind++)
        if (sheet->used_records[kind])
            write_value(out, kind, record_layout(kind)->name);
    begin_block(out);
    for (uint32_t kind = 0; kind < EVENT_KIND_LIMIT; kind++) {
        const struct record_layout *layout = sheet->used_records[kind] ? record_layout(kind) : NULL;
        for (unsigned i = 0; layout && i < layout->field_count; i++)
            fprintf(out, "%d %u Weft record %s: %s\n", COLOUR_PLAIN, prv_field_type(kind, i),
                    layout->name, layout->fields[i].name);
    }
}

void sheet_write_labels(const struct sheet *sheet, FILE *out)
{
    write_states(out);
    write_calls(sheet, out);
    write_regions(sheet, out);
    write_sites(sheet, out);
    write_counters(sheet, out);
    for (size_t i = 0; i < COUNT_OF(fixed_types); i++) {
        begin_block(out);
        write_type(out, fixed_types[i].type, fixed_types[i].label);
        if (fixed_types[i].rest)
            fprintf(out, "VALUES\n%s", fixed_types[i].rest);
    }
    write_objects(sheet, out);
    write_texts(sheet, out);
    write_records(sheet, out);
}
