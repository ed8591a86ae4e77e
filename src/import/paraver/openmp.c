// OpenMP's teams, constructs and tasks. Only the forker's row has a parallel region: a thread that
// runs an outlined function meanwhile is a member, and waits from its end until the join.
#include "import/paraver/translation.h"

static const struct construct {
    enum prv_type type;
    uint32_t value; // 0 for any
    enum frame_kind kind;
    const char *name;
    enum region_role role;
    enum thread_state state;
} constructs[] = {
    {PRV_OMP_BARRIER, 0, FRAME_BARRIER, "omp barrier", ROLE_BARRIER, STATE_SYNC},
    {PRV_OMP_JOIN, PRV_JOIN_WAIT, FRAME_JOIN, "omp implicit barrier", ROLE_BARRIER, STATE_SYNC},
    {PRV_OMP_JOIN, 0, FRAME_JOIN, "omp nowait", ROLE_CALL, STATE_OVERHEAD},
    {PRV_OMP_WORKSHARE, PRV_SHARE_SECTIONS, FRAME_WORKSHARE, "omp sections", ROLE_SECTIONS,
     STATE_RUNNING},
    {PRV_OMP_WORKSHARE, PRV_SHARE_SINGLE, FRAME_WORKSHARE, "omp single", ROLE_SINGLE,
     STATE_RUNNING},
    {PRV_OMP_WORKSHARE, PRV_SHARE_MASTER, FRAME_WORKSHARE, "omp masked", ROLE_MASTER,
     STATE_RUNNING},
    {PRV_OMP_WORKSHARE, 0, FRAME_WORKSHARE, "omp for", ROLE_LOOP, STATE_RUNNING},
    {PRV_OMP_NEXT_CHUNK, 0, FRAME_NEXT_CHUNK, "omp next chunk", ROLE_CALL, STATE_OVERHEAD},
    {PRV_OMP_TASK_CREATE, 0, FRAME_TASK_CREATE, "omp task create", ROLE_CALL, STATE_OVERHEAD},
    {PRV_OMP_TASKWAIT, 0, FRAME_TASKWAIT, "omp taskwait", ROLE_TASK_WAIT, STATE_SYNC},
    {PRV_OMP_TASKGROUP, 0, FRAME_TASKGROUP, "omp taskgroup", ROLE_TASK_WAIT, STATE_SYNC},
    {PRV_OMP_TASKLOOP, 0, FRAME_TASKLOOP, "omp taskloop", ROLE_TASK_LOOP, STATE_OVERHEAD},
    {PRV_OMP_TASKYIELD, 0, FRAME_TASKYIELD, "omp taskyield", ROLE_TASK_WAIT, STATE_OVERHEAD},
};

static uint32_t site_of_region(const struct translation *t, uint32_t region)
{
    return (uint32_t)builder_defs(t->builder)->regions.items[region].site;
}

static uint32_t team_site(const struct translation *t, const struct row *row)
{
    return row->team ? t->teams[row->process].site : 0;
}

static void open_parallel(struct translation *t, struct row *row, uint32_t site, uint64_t team)
{
    row_open_frame(t, row, FRAME_PARALLEL,
                   translation_construct(t, "omp parallel", ROLE_PARALLEL, STATE_RUNNING, site),
                   team);
}

static void leave_team(struct translation *t, struct row *row, bool joins)
{
    row_close_frame(t, row, FRAME_FORK);
    row_close_frame(t, row, FRAME_CLOSING_BARRIER);
    struct frame *frame = row_find_frame(row, FRAME_PARALLEL);
    if (frame) {
        row_expose_frame(t, row, frame);
        ROW_RECORD(t, row, TEAM_END, row->team);
        if (joins)
            ROW_RECORD(t, row, TEAM_JOIN, row->team);
        row_leave_frame(t, row, frame);
    }
    row->team = 0;
}

static void fork_team(struct translation *t, struct row *row)
{
    struct team *team = &t->teams[row->process];
    struct hint hint;
    if (row->team || team->id || !moment_take_hint(&t->moment, HINT_TEAM, &hint)) {
        open_parallel(t, row, 0, 0);
        return;
    }
    team->id = row->team = ++t->teams_forked;
    team->forker = row;
    team->size = hint.team.size;
    team->is_dense = hint.team.is_dense;
    team->site = translation_site(t, PRV_OMP_FUNCTION, hint.team.function,
                                  PRV_OMP_FUNCTION + PRV_LINE_AFTER_FUNCTION, hint.team.line);
    row->barriers = 0;
    open_parallel(t, row, team->site, team->id);
    ROW_RECORD(t, row, TEAM_FORK, team->id, team->size);
    if (hint.team.function)
        row_open_frame(t, row, FRAME_FORK,
                       translation_construct(t, "omp fork", ROLE_PSEUDO, STATE_OVERHEAD, 0), 0);
    else
        ROW_RECORD(t, row, TEAM_BEGIN, team->id, 0, team->size);
}

static void join_team(struct translation *t, struct row *row)
{
    struct team *team = &t->teams[row->process];
    const struct frame *frame = row_find_frame(row, FRAME_PARALLEL);
    if (!frame || !frame->detail) {
        row_close_frame(t, row, FRAME_PARALLEL);
        return;
    }
    if (team->id != row->team || team->forker != row)
        return;
    leave_team(t, row, true);
    VECTOR_EACH (index, &team->workers) {
        struct row *worker = &t->rows[*index];
        if (worker->has_ended || worker->team != team->id || !worker->open[FRAME_CLOSING_BARRIER])
            continue;
        leave_team(t, worker, false);
        row_settle(t, worker);
        if (row_is_over(t, worker))
            row_end(t, worker);
    }
    team->id = team->workers.count = 0;
}

static void enter_outlined(struct translation *t, struct row *row, struct pair pair)
{
    struct team *team = &t->teams[row->process];
    bool is_outermost = !row->open[FRAME_OMP_FUNCTION];
    if (row->open[FRAME_FORK]) {
        row_close_frame(t, row, FRAME_FORK);
        ROW_RECORD(t, row, TEAM_BEGIN, row->team, 0, team->size);
    } else if (is_outermost && team->id && !row->team) {
        uint32_t index = (uint32_t)(row - t->rows);
        vector_push(&team->workers, index);
        row->team = team->id;
        row->barriers = 0;
        row->is_worker = true;
        open_parallel(t, row, team->site, team->id);
        ROW_RECORD(t, row, TEAM_BEGIN, team->id,
                   team->is_dense
                       ? index - t->source->header.processes.items[row->process].first_row
                       : team->workers.count,
                   team->size);
    }
    row_close_frame(t, row, FRAME_CLOSING_BARRIER);
    row_open_frame(t, row, FRAME_OMP_FUNCTION, translation_function(t, pair), 0);
}

static void leave_outlined(struct translation *t, struct row *row)
{
    const struct team *team = &t->teams[row->process];
    if (!row->open[FRAME_OMP_FUNCTION])
        return;
    row_close_frame(t, row, FRAME_OMP_FUNCTION);
    if (row->open[FRAME_OMP_FUNCTION] || !row->team)
        return;
    if (team->size > 1) {
        row_open_frame(
            t, row, FRAME_CLOSING_BARRIER,
            translation_construct(t, "omp implicit barrier", ROLE_BARRIER, STATE_SYNC, team->site),
            0);
        ROW_RECORD(t, row, TEAM_BARRIER, row->team, row->barriers++, 1);
    }
    if (row->team != team->id) // the join was at this very time
        leave_team(t, row, false);
}

// The trace's ids, which may be missing, must not meet those that are made up.
static uint64_t task_id(struct translation *t)
{
    uint64_t id = moment_value(t, PRV_OMP_TASK_ID);
    return id ? id : UINT64_C(1) << 62 | ++t->tasks;
}

static void take_task(struct translation *t, struct row *row, struct pair pair)
{
    if (pair.value) {
        uint32_t function = translation_function(t, pair);
        uint64_t task = task_id(t);
        row_open_frame(t, row, FRAME_TASK,
                       translation_construct(t, "omp task", ROLE_TASK, STATE_RUNNING,
                                             site_of_region(t, function)),
                       task);
        ROW_RECORD(t, row, TASK_BEGIN, task);
        row_open_frame(t, row, FRAME_TASK_FUNCTION, function, 0);
        return;
    }
    row_close_frame(t, row, FRAME_TASK_FUNCTION);
    struct frame *frame = row_find_frame(row, FRAME_TASK);
    if (frame) {
        row_expose_frame(t, row, frame);
        ROW_RECORD(t, row, TASK_END, frame->detail);
        row_leave_frame(t, row, frame);
    }
}

static void open_construct(struct translation *t, struct row *row, const struct construct *what,
                           struct pair pair)
{
    bool is_closing = row->open[FRAME_CLOSING_BARRIER];
    if (is_closing && what->kind == FRAME_JOIN && !row->open[FRAME_TASK])
        return;
    row_open_frame(t, row, what->kind,
                   translation_construct(t, what->name, what->role, what->state,
                                         what->role == ROLE_CALL ? 0 : team_site(t, row)),
                   0);
    if (what->role == ROLE_BARRIER && row->team && !is_closing)
        ROW_RECORD(t, row, TEAM_BARRIER, row->team, row->barriers++, what->kind == FRAME_JOIN);
    if (what->kind == FRAME_TASK_CREATE) {
        const struct frame *parent = row_find_frame(row, FRAME_TASK);
        uint32_t site = site_of_region(t, translation_function(t, pair));
        ROW_RECORD(t, row, TASK_CREATE, task_id(t), parent ? parent->detail : 0, site);
    }
}

bool prv_openmp_take(struct translation *t, struct row *row, struct pair pair)
{
    switch (pair.type) {
    case PRV_OMP_PARALLEL:
        (pair.value ? fork_team : join_team)(t, row);
        return true;
    case PRV_OMP_FUNCTION:
        if (pair.value)
            enter_outlined(t, row, pair);
        else
            leave_outlined(t, row);
        return true;
    case PRV_OMP_TASK:
        take_task(t, row, pair);
        return true;
    case PRV_OMP_TASK_ID:
    case PRV_OMP_FUNCTION + PRV_LINE_AFTER_FUNCTION:
    case PRV_OMP_TASK + PRV_LINE_AFTER_FUNCTION:
    case PRV_OMP_TASK_CREATE + PRV_LINE_AFTER_FUNCTION:
        return true;
    default:
        break;
    }
    for (const struct construct *what = constructs; what < constructs + COUNT_OF(constructs);
         what++) {
        if (what->type != pair.type || (what->value && what->value != pair.value))
            continue;
        if (pair.value)
            open_construct(t, row, what, pair);
        else
            row_close_frame(t, row, what->kind);
        return true;
    }
    return false;
}
