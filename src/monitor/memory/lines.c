// Two threads in one line prove nothing: they may take turns, and on a crowded machine they must.
// So each meeting is put down with what it does show. The hard case is a thread that finds
// another's access between two of its own. That is contention if it never left off, and a handover
// if it did.
#include "monitor/memory/lines.h"

#include <math.h>

#define LINE_NUMBER_MASK ((UINT64_C(1) << 40) - 1)
#define HEAT_MEMORY_NS 300e6
#define ATTENTION_MEMORY_NS 3000e6
#define FRESH_NS 150e6 // a line that has had no sample for longer gets no turn
#define LEAST_SCORE 0.5
#define LEAST_HOT_SCORE 8
#define SHARED_BOOST 4
#define VICTIMS 8

#define NEAR_PERIODS 1.5
// Threads that take turns are present for 1 in all, give or take 0.1 over so many periods.
#define PRESENCE_PERIODS 32
#define CROWDED_PRESENCE 1.35
#define LEAST_FILL 0.45

// A hit takes about 5 microseconds, so this is a rally of a few accesses each.
#define RETURN_NS 100000
#define LEAST_RETURNS 6 // in one batch: a handover can look like one or two
#define LOOK_BACK 256   // hits

static double faded(double value, uint64_t then_ns, uint64_t now_ns, double memory_ns)
{
    return now_ns > then_ns ? value * exp(-(double)(now_ns - then_ns) / memory_ns) : value;
}

static void report_user(const struct lines *lines, struct line_user *user)
{
    if (user->unreported.samples || user->unreported.turns)
        lines->use(lines->owner, &user->unreported);
    struct line_use *use = &user->unreported;
    *use = (struct line_use){.line = use->line, .thread = use->thread, .datum = use->datum};
}

static void report_line(const struct lines *lines, struct line *line, uint32_t thread)
{
    VECTOR_EACH (user, &line->users)
        if (line->is_of_note && (!thread || user->latest.thread == thread))
            report_user(lines, user);
}

void lines_report(struct lines *lines, uint32_t thread)
{
    VECTOR_EACH (line, &lines->all) {
        report_line(lines, line, thread);
        for (size_t i = line->users.count; thread && i--;)
            if (line->users.items[i].latest.thread == thread)
                line->users.items[i] = line->users.items[--line->users.count];
    }
}

void lines_forget(struct lines *lines)
{
    VECTOR_EACH (line, &lines->all)
        vector_fini(&line->users);
    vector_fini(&lines->all);
    map_fini(&lines->by_key);
    vector_fini(&lines->runners);
}

static struct line *forget_a_line(struct lines *lines, uint64_t now_ns)
{
    struct line *coldest = NULL;
    double least = INFINITY;
    for (int i = 0; i < VICTIMS; i++) {
        struct line *line = &lines->all.items[lines->hand++ % lines->all.count];
        double heat = faded(line->heat, line->sampled_ns, now_ns, HEAT_MEMORY_NS);
        coldest = heat < least || !coldest ? line : coldest;
        least = fmin(heat, least);
    }
    report_line(lines, coldest, 0);
    map_remove(&lines->by_key, coldest->key);
    vector_fini(&coldest->users);
    return coldest;
}

static struct line *line_of(struct lines *lines, const struct sighting *sighting)
{
    uint64_t place = map_get(&lines->by_key, sighting->line);
    if (place)
        return &lines->all.items[place - 1];
    bool is_full = lines->all.count == LINES_MOST;
    vector_extend(&lines->all, lines->all.count + !is_full);
    struct line *line =
        is_full ? forget_a_line(lines, sighting->time_ns) : vector_last(&lines->all);
    *line = (struct line){.key = sighting->line, .first_ns = sighting->time_ns};
    map_put(&lines->by_key, line->key, (uint64_t)(line - lines->all.items) + 1);
    return line;
}

static struct line_user *user_of(const struct lines *lines, struct line *line,
                                 const struct sighting *sighting)
{
    struct line_user *user = NULL;
    VECTOR_EACH (each, &line->users)
        user = each->latest.thread == sighting->thread ? each : user;
    if (!user) {
        vector_push(&line->users, (struct line_user){0});
        user = vector_last(&line->users);
    }
    // A hit on a neighbouring object must not take over the time of the samples.
    if (!user->unreported.datum ||
        (sighting->period_ns && user->unreported.datum != sighting->usage.datum)) {
        if (line->is_of_note)
            report_user(lines, user);
        user->unreported = (struct line_use){.line = line->key & LINE_NUMBER_MASK,
                                             .thread = sighting->thread,
                                             .datum = sighting->usage.datum};
    }
    return user;
}

static void meet(const struct lines *lines, struct line *line, struct sighting later,
                 const struct sighting *earlier, enum contact_kind kind)
{
    line->is_of_note = true;
    later.line &= LINE_NUMBER_MASK;
    lines->contact(lines->owner, &later, earlier, kind);
}

static uint64_t reach_ns(const struct sighting *sample)
{
    return sample->time_ns + (uint64_t)(NEAR_PERIODS * (double)sample->period_ns);
}

// Returns how many threads are running, this one among them.
static unsigned join_runners(struct lines *lines, const struct sighting *sample)
{
    size_t kept = 0;
    VECTOR_EACH (runner, &lines->runners)
        if (runner->thread != sample->thread && runner->cpu != sample->cpu &&
            runner->until_ns >= sample->time_ns)
            lines->runners.items[kept++] = *runner;
    lines->runners.count = kept;
    vector_push(&lines->runners, (struct runner){sample->thread, sample->cpu, reach_ns(sample)});
    return (unsigned)lines->runners.count;
}

static double presence_at(const struct line_user *user, uint64_t now_ns)
{
    return faded(user->presence, user->sampled.time_ns, now_ns,
                 PRESENCE_PERIODS * (double)user->sampled.period_ns);
}

static enum contact_kind kind_of_meeting(const struct line *line, const struct line_user *user,
                                         const struct sighting *sample,
                                         const struct sighting *other)
{
    if (other->cpu != sample->cpu && reach_ns(other) >= sample->time_ns) {
        double presence = 0;
        VECTOR_EACH (each, &line->users)
            presence += each->sampled.period_ns ? presence_at(each, sample->time_ns) : 0;
        // A young line has had less time to fill, but too little would be left to chance.
        double empty =
            faded(1, line->first_ns, sample->time_ns, PRESENCE_PERIODS * (double)sample->period_ns);
        return presence > CROWDED_PRESENCE * fmax(1 - empty, LEAST_FILL) ? CONTACT_CROWDED
                                                                         : CONTACT_VAGUE;
    }
    if (!user->sampled.period_ns || user->sampled.absences != sample->absences)
        return CONTACT_HANDED;
    return user->sampled.preemptions != sample->preemptions ? CONTACT_PREEMPTED : CONTACT_VAGUE;
}

static void add_sample(struct lines *lines, const struct sighting *sample)
{
    unsigned running = join_runners(lines, sample);
    if (!sample->line)
        return;
    struct line *line = line_of(lines, sample);
    struct line_user *user = user_of(lines, line, sample);
    const struct sighting *other = NULL;
    VECTOR_EACH (each, &line->users)
        if (each != user && each->sampled.time_ns > (other ? other : &user->sampled)->time_ns)
            other = &each->sampled;
    if (other)
        meet(lines, line, *sample, other, kind_of_meeting(line, user, sample, other));

    user->presence =
        (user->sampled.period_ns ? presence_at(user, sample->time_ns) : 0) + 1.0 / PRESENCE_PERIODS;
    user->latest = user->sampled = *sample;
    user->unreported.samples++;
    user->unreported.ticks += sample->ticks;
    user->unreported.concurrent += running > 1 ? sample->ticks : 0;
    user->unreported.delay += running > 1 ? sample->ticks / running : 0;
    line->heat = faded(line->heat, line->sampled_ns, sample->time_ns, HEAT_MEMORY_NS) + 1;
    line->sampled_ns = sample->time_ns;
}

// Of the hits before this one: the latest if it is another thread's, and whether this thread's own
// came only just before that.
static const struct sighting *find_rival(const struct sighting *first, const struct sighting *hit,
                                         bool *returns)
{
    *returns = false;
    if (hit == first || hit[-1].thread == hit->thread)
        return NULL;
    for (const struct sighting *at = hit; at > first && hit - at < LOOK_BACK;) {
        if (hit->time_ns - (--at)->time_ns > RETURN_NS)
            break;
        *returns |= at->thread == hit->thread && hit[-1].cpu != hit->cpu;
    }
    return hit - 1;
}

static bool usages_overlap(const struct usage *a, const struct usage *b)
{
    return a->place < b->place + b->bytes && b->place < a->place + a->bytes;
}

// Data under a lock changes hands with the lock's own accesses in between.
static const struct sighting *find_last_holder(const struct sighting *first,
                                               const struct sighting *hit)
{
    for (const struct sighting *at = hit; at > first && hit - at < LOOK_BACK;)
        if (usages_overlap(&(--at)->usage, &hit->usage))
            return at->thread != hit->thread && hit->time_ns - at->time_ns <= RETURN_NS ? at : NULL;
    return NULL;
}

// Samples find a load far more often than the store after it. So a write that meets nobody is put
// down too, or data that changes hands would pass for read-only.
static void add_lone_write(const struct lines *lines, struct line *line, const struct sighting *hit)
{
    const struct sighting *other = NULL;
    VECTOR_EACH (user, &line->users)
        other = user->latest.thread != hit->thread ? &user->latest : other;
    if (other && (hit->usage.operation == TOUCH_WRITE || hit->usage.operation == TOUCH_ATOMIC))
        meet(lines, line, *hit, other, CONTACT_VAGUE);
}

// For the hits of one line, in the order of time.
static void add_hits(struct lines *lines, const struct sighting *hits, size_t count)
{
    struct line *line = line_of(lines, hits);
    size_t return_count = 0;
    bool returns;
    for (const struct sighting *hit = hits; hit < hits + count; hit++) {
        find_rival(hits, hit, &returns);
        return_count += returns;
    }
    bool is_rally = return_count >= LEAST_RETURNS;
    for (const struct sighting *hit = hits; hit < hits + count; hit++) {
        const struct sighting *rival = find_rival(hits, hit, &returns);
        const struct sighting *holder = is_rally ? find_last_holder(hits, hit) : NULL;
        if (rival)
            meet(lines, line, *hit, rival, is_rally && returns ? CONTACT_WATCHED : CONTACT_VAGUE);
        else if (!is_rally)
            add_lone_write(lines, line, hit);
        if (holder && holder != rival)
            meet(lines, line, *hit, holder, CONTACT_WATCHED);
        user_of(lines, line, hit)->latest = *hit;
    }
}

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

// Samples by time, then hits by line and time.
static int compare_sightings(const void *left, const void *right)
{
    const struct sighting *a = left, *b = right;
    int order = compare_numbers(!a->period_ns, !b->period_ns);
    order = order || a->period_ns ? order : compare_numbers(a->line, b->line);
    return order ? order : compare_numbers(a->time_ns, b->time_ns);
}

void lines_add(struct lines *lines, struct sighting *sightings, size_t count)
{
    if (count)
        qsort(sightings, count, sizeof *sightings, compare_sightings);
    size_t at = 0;
    for (; at < count && sightings[at].period_ns; at++)
        add_sample(lines, &sightings[at]);
    for (size_t end = at; at < count; at = end) {
        while (end < count && sightings[end].line == sightings[at].line)
            end++;
        add_hits(lines, sightings + at, end - at);
    }
}

struct line *lines_choose(struct lines *lines, uint64_t now_ns, bool only_hot)
{
    struct line *best = NULL;
    double most = only_hot ? LEAST_HOT_SCORE : LEAST_SCORE;
    VECTOR_EACH (line, &lines->all) {
        double boost = line->users.count > 1 ? SHARED_BOOST : 1;
        if (!line->users.count || (double)now_ns - (double)line->sampled_ns > FRESH_NS ||
            line->heat * boost <= most)
            continue;
        double turns = 1 + faded(line->attention, line->watched_ns, now_ns, ATTENTION_MEMORY_NS);
        double score =
            boost * faded(line->heat, line->sampled_ns, now_ns, HEAT_MEMORY_NS) / (turns * turns);
        best = score > most ? line : best;
        most = fmax(score, most);
    }
    return best;
}

void line_take_turn(struct line *line, uint64_t now_ns, bool is_watched)
{
    line->attention = faded(line->attention, line->watched_ns, now_ns, ATTENTION_MEMORY_NS) +
                      (is_watched ? 1 : line->heat);
    line->watched_ns = now_ns;
    line->turns += is_watched;
    line->is_of_note |= is_watched;
    line->users.items->unreported.turns += is_watched;
}
