// OpenMP's teams, barriers and tasks.
//
// In OTF2 a parallel region lies inside its team, and that between the fork and the join. In Weft
// the region is outermost. So a team has a frame of its own, which shows the region.
#include "import/otf2/reader.h"

#define TASK_ID_BITS 48

static uint32_t own_region(struct lane *lane, const char *name, enum region_role role,
                           enum thread_state state)
{
    return builder_region(
        lane->reader->builder,
        (struct def_region){name, .role = role, .model = MODEL_OPENMP, .state = state});
}

// Up to now, the member that forks has been forking.
static void open_team(struct lane *lane, struct team *team, uint32_t region)
{
    if (vector_last(&lane->frames)->shape == SHAPE_IDLE)
        lane_pop(lane, EVENT_LEAVE);
    uint64_t time = team->forks ? lane_back_to(lane, team->forked) : lane->time;
    lane_push(lane, time, EVENT_ENTER, (struct frame){.region = region, .shape = SHAPE_TEAM});
    team->depth = lane->frames.count;
    if (team->forks)
        lane_put(lane, time, EVENT_TEAM_FORK,
                 &(struct record_TEAM_FORK){team->id, team->requested});
    if (time < lane->time) {
        uint32_t fork = own_region(lane, "omp fork", ROLE_PSEUDO, STATE_OVERHEAD);
        lane_push(lane, time, EVENT_ENTER, (struct frame){.region = fork});
        lane_pop(lane, EVENT_LEAVE);
    }
}

void teams_fork(struct lane *lane, const uint64_t *fields)
{
    if (lane->teams.count && !vector_last(&lane->teams)->depth)
        lane->teams.count--; // nothing came of it
    vector_push(&lane->teams, (struct team){lane_extra(lane, EXTRA_TEAM), .forked = lane->time,
                                            .requested = (uint32_t)fields[1], .forks = true});
    if (lane_has(lane, EXTRA_REGION))
        open_team(lane, vector_last(&lane->teams),
                  detail_row(lane, DEFS_REGION, lane->extras[EXTRA_REGION]));
}

static uint64_t count_up(struct reader *reader, uint64_t key)
{
    uint64_t count = map_get(&reader->known, key) + 1;
    map_put(&reader->known, key, count);
    return count;
}

// EZTrace lists the first process's threads for every process's team. Others sit down as they come.
static uint64_t find_seat(struct lane *lane, const struct otf2_group *group, uint64_t comm,
                          bool forks)
{
    const struct catalog *catalog = &lane->reader->catalog;
    size_t cast = group->type == GROUP_OF_RANKS ? map_get(&catalog->casts, group->paradigm) : 0;
    const struct otf2_group *all = cast ? &catalog->groups.items[cast - 1] : NULL;
    for (size_t i = 0; i < group->members.count; i++) {
        uint64_t member = group->members.items[i];
        if (all && member < all->members.count)
            member = all->members.items[member];
        if (member == lane->place->id)
            return i;
    }
    return forks ? 0 : count_up(lane->reader, reader_key(KEY_SEATS, lane->process, comm, 0));
}

// A location's Nth time in a team's communicator is every other member's Nth too.
static void identify(struct lane *lane, struct team *team, uint64_t comm)
{
    struct reader *reader = lane->reader;
    const struct otf2_comm *row = CATALOG_FIND(&reader->catalog.teams, comm);
    const struct otf2_group *group = &reader->catalog.groups.items[row->groups[0] - 1];
    uint64_t key = reader_key(KEY_SEAT, lane->place->id, comm, 0);
    if (!map_get(&reader->known, key))
        map_put(&reader->known, key, 1 + find_seat(lane, group, comm, team->forks));
    team->index = map_get(&reader->known, key) - 1;
    team->size = group->type == GROUP_OF_SELF ? 1 : group->members.count;
    uint64_t count = count_up(reader, reader_key(KEY_TEAM_COUNT, lane->place->id, comm, 0));
    team->id = lane_has(lane, EXTRA_TEAM) ? lane->extras[EXTRA_TEAM]
                                          : count * reader->catalog.teams.count +
                                                (size_t)(row - reader->catalog.teams.items);
    team->has_begun = true;
}

void teams_begin(struct lane *lane, const uint64_t *fields)
{
    if (!CATALOG_FIND(&lane->reader->catalog.teams, fields[0])) {
        lane_skip(lane);
        return;
    }
    const struct team *last = lane->teams.count ? vector_last(&lane->teams) : NULL;
    if (last && last->has_begun && !last->depth)
        lane->teams.count--;
    if (!last || last->has_begun)
        vector_push(&lane->teams, (struct team){0});
    identify(lane, vector_last(&lane->teams), fields[0]);
}

bool teams_enter(struct lane *lane, const struct otf2_region *source, uint32_t region)
{
    struct team *team = vector_last(&lane->teams);
    if (!team->has_begun || team->is_seated)
        return false;
    bool is_its_own = source->shape == SHAPE_PARALLEL;
    if (!team->depth)
        open_team(lane, team,
                  is_its_own ? region
                             : own_region(lane, "omp parallel", ROLE_PARALLEL, STATE_RUNNING));
    team->is_seated = true;
    LANE_PUT(lane, TEAM_BEGIN, team->id, team->index, team->size);
    if (is_its_own)
        lane_push(lane, lane->time, EVENT_ENTER, (struct frame){source, .shape = SHAPE_PARALLEL});
    return is_its_own;
}

// The innermost team, if the lane is in no other frame of it than the team's own.
static struct team *team_at_top(const struct lane *lane)
{
    struct team *team = lane->teams.count ? vector_last(&lane->teams) : NULL;
    return team && team->depth == lane->frames.count ? team : NULL;
}

void teams_left_parallel(struct lane *lane)
{
    struct team *team = team_at_top(lane);
    if (!team || team->has_ended)
        return;
    team->has_ended = true;
    if (team->forks) {
        LANE_PUT(lane, TEAM_END, team->id);
        return;
    }
    bool is_worker = team->index;
    lane_pop(lane, EVENT_LEAVE);
    if (is_worker && !lane->teams.count && !lane->reader->is_detailed)
        lane_push(lane, lane->time, EVENT_ENTER,
                  (struct frame){.region = own_region(lane, "omp idle", ROLE_PSEUDO, STATE_IDLE),
                                 .shape = SHAPE_IDLE});
}

// As a rule the parallel region has ended the team already, or is about to.
void teams_end(struct lane *lane, const uint64_t *fields)
{
    (void)fields;
    const struct team *team = team_at_top(lane);
    if (team && team->is_seated)
        teams_left_parallel(lane);
}

void teams_join(struct lane *lane, const uint64_t *fields)
{
    (void)fields;
    struct team *team = lane->teams.count ? vector_last(&lane->teams) : NULL;
    if (!team || !team->forks) {
        lane_skip(lane);
    } else if (!team->depth) {
        lane->teams.count--;
    } else {
        metrics_flush(lane);
        lane_pop_above(lane, team->depth);
        LANE_PUT(lane, TEAM_JOIN, team->id);
        lane_pop(lane, EVENT_LEAVE);
    }
}

static uint64_t running_task(const struct lane *lane)
{
    return lane->tasks.count ? vector_last(&lane->tasks)->id : 0;
}

void teams_entered(struct lane *lane)
{
    enum shape shape = vector_last(&lane->frames)->shape;
    struct team *team = lane->teams.count ? vector_last(&lane->teams) : NULL;
    if ((shape == SHAPE_BARRIER || shape == SHAPE_IMPLICIT_BARRIER) && team && team->is_seated)
        LANE_PUT(lane, TEAM_BARRIER, team->id, team->barriers++, shape == SHAPE_IMPLICIT_BARRIER);
    else if (shape == SHAPE_TASK && running_task(lane))
        LANE_PUT(lane, TASK_BEGIN, running_task(lane));
}

void teams_leaving(struct lane *lane)
{
    if (vector_last(&lane->frames)->shape == SHAPE_TASK) {
        if (running_task(lane))
            LANE_PUT(lane, TASK_END, running_task(lane));
        return;
    }
    while (lane->teams.count && (!vector_last(&lane->teams)->depth ||
                                 vector_last(&lane->teams)->depth >= lane->frames.count))
        lane->teams.count--;
}

// OTF2 knows a task by its team, the member that made it, and how many that one has made.
static uint64_t task_of(const uint64_t *fields)
{
    uint64_t key = reader_key(KEY_TASK, fields[0], fields[1], fields[2]);
    return fields[2] ? key >> (64 - TASK_ID_BITS) | 1 : 0;
}

void teams_create_task(struct lane *lane, const uint64_t *fields)
{
    const struct otf2_region *source = vector_last(&lane->frames)->source;
    struct reader *reader = lane->reader;
    if (reader->is_detailed)
        return;
    uint32_t function = vector_last(&lane->frames)->function;
    uint32_t site = builder_site(reader->builder, reader->defs->regions.items[function].name,
                                 source && source->line ? lane_string(lane, source->file) : "",
                                 source ? (uint32_t)source->line : 0);
    LANE_PUT(lane, TASK_CREATE, task_of(fields), running_task(lane), site);
}

// A task that is left in the middle takes its frames along, perhaps to another thread.
static void shelve_task(struct lane *lane)
{
    struct reader *reader = lane->reader;
    struct running_task task = lane->tasks.items[--lane->tasks.count];
    if (lane->frames.count <= task.depth)
        return;
    if (!reader->free_shelves.count) {
        vector_push(&reader->free_shelves, (uint32_t)reader->shelves.count);
        vector_push(&reader->shelves, (struct frames){0});
    }
    uint32_t shelf = reader->free_shelves.items[--reader->free_shelves.count];
    map_put(&reader->open, reader_key(KEY_SHELF, lane->process, task.id, 0), (uint64_t)shelf + 1);
    while (lane->frames.count > task.depth) {
        struct frame *frame = vector_last(&lane->frames);
        if (frame->source && frame->shape < SHAPE_TEAM)
            vector_push(&reader->shelves.items[shelf], *frame);
        if (frame->shape == SHAPE_TASK)
            frame->shape = SHAPE_PLAIN; // the task does not end here
        lane_pop(lane, EVENT_SUSPEND);
    }
}

static void take_up_task(struct lane *lane, uint64_t id)
{
    struct reader *reader = lane->reader;
    vector_push(&lane->tasks, (struct running_task){id, lane->frames.count});
    uint64_t key = reader_key(KEY_SHELF, lane->process, id, 0), place = map_get(&reader->open, key);
    if (!place)
        return;
    map_remove(&reader->open, key);
    for (struct frames *shelf = &reader->shelves.items[place - 1]; shelf->count;)
        lane_push(lane, lane->time, EVENT_RESUME, shelf->items[--shelf->count]);
    vector_push(&reader->free_shelves, (uint32_t)(place - 1));
}

// Going back to a task that this thread has begun, or to the implicit one, ends those on top of it.
void teams_switch_task(struct lane *lane, const uint64_t *fields)
{
    if (lane->reader->is_detailed)
        return;
    uint64_t id = task_of(fields);
    size_t floor = lane->teams.count ? vector_last(&lane->teams)->depth : 0,
           kept = lane->tasks.count;
    while (kept && lane->tasks.items[kept - 1].depth >= floor &&
           lane->tasks.items[kept - 1].id != id)
        kept--;
    if (!id || (kept && lane->tasks.items[kept - 1].id == id)) {
        while (lane->tasks.count > kept)
            shelve_task(lane);
        return;
    }
    if (lane->tasks.count && vector_last(&lane->tasks)->depth >= lane->frames.count)
        lane->tasks.count--; // it has ended
    take_up_task(lane, id);
}
