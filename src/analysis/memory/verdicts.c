// First each line: is it contended, and which of its bytes do threads really have in common? Then
// each object, from the lines that it has a part in.
#include "analysis/memory/verdicts.h"

#include "base/map.h"

#include <math.h>

#define LEAST_WATCHED 6 // contacts of each kind, for a line to count as contended
#define LEAST_CROWDED 20
#define LEAST_PREEMPTED 8
#define STRONG_WATCHED 64 // more than one turn usually has
#define PREEMPTED_PER_HANDED 3
#define LEAST_WRITE_SHARE 0.05  // of a line's contacts; with fewer, it is as good as read-only
#define LEAST_COMMON_SHARE 0.02 // for bytes to count as used in common
#define LEAST_HARMLESS 3        // contacts, for a verdict that raises no alarm
#define READS_PER_CONFLICT 10
#define HOT_SAMPLES 8 // a line with fewer only stands for the object's other cold ones
#define LEAST_COLD_LINES 3

struct counts {
    double of[CONTACT_KIND_LIMIT];
};

struct line_finding {
    unsigned kinds;   // a bit for each kind of contact that proves it contended
    double shares[2]; // of its time that is lost to true sharing, and to false
};

struct case_file {              // one object's
    struct counts conflicts[2]; // true, and false
    double weights[2];
    struct counts reads;
    double others, handovers; // conflicts that prove nothing, and those of them that were far apart
    double hot_ticks, cold_proven, cold_ticks, cold_lost[2], cold_delay[2];
    double lost[2], delay[2];
};

static uint64_t bytes_of(const struct party *party)
{
    uint64_t low = party->bytes >= 64 ? UINT64_MAX : (UINT64_C(1) << party->bytes) - 1;
    return low << party->place % 64;
}

static bool conflicts(const struct meeting *meeting)
{
    return meeting->later.bytes && meeting->earlier.bytes &&
           (party_writes(&meeting->later) || party_writes(&meeting->earlier));
}

// The bytes that one thread writes and another uses too, at whatever time.
static uint64_t passed_bytes(const struct meeting *meetings, size_t count)
{
    uint32_t users[64] = {0};
    uint64_t written = 0, several = 0;
    for (size_t i = 0; i < 2 * count; i++) {
        const struct party *party = i % 2 ? &meetings[i / 2].later : &meetings[i / 2].earlier;
        written |= party_writes(party) ? bytes_of(party) : 0;
        for (uint64_t bytes = bytes_of(party); bytes; bytes &= bytes - 1) {
            uint32_t *user = &users[__builtin_ctzll(bytes)];
            several |= *user && *user != party->thread ? bytes & -bytes : 0;
            *user = party->thread;
        }
    }
    return written & several;
}

// Plain accesses to such bytes by threads that never run at once are what a proper handover looks
// like, wherever the scheduler happens to cut it.
static bool may_be_handover(const struct meeting *meeting, uint64_t passed)
{
    return (bytes_of(&meeting->later) | bytes_of(&meeting->earlier)) & passed &&
           meeting->later.operation != TOUCH_ATOMIC && meeting->earlier.operation != TOUCH_ATOMIC;
}

// A thread that hands data over and wakes the next is often preempted, but not both of them.
static bool preemptions_prove(const struct meeting *meetings, size_t count)
{
    double preempted = 0, handed = 0, of_first = 0;
    uint32_t first = 0;
    uint64_t passed = passed_bytes(meetings, count);
    for (const struct meeting *at = meetings; at < meetings + count; at++) {
        if (!conflicts(at) || (at->kind != CONTACT_HANDED && at->kind != CONTACT_PREEMPTED))
            continue;
        if (at->kind == CONTACT_HANDED || may_be_handover(at, passed)) {
            handed += (double)at->count;
            continue;
        }
        first = first ? first : at->later.thread;
        preempted += (double)at->count;
        of_first += at->later.thread == first ? (double)at->count : 0;
    }
    return preempted >= LEAST_PREEMPTED && preempted >= PREEMPTED_PER_HANDED * handed &&
           preempted - of_first >= preempted / 4;
}

static bool bears_out(const struct meeting *meeting, unsigned kinds)
{
    return kinds >> meeting->kind & 1 && conflicts(meeting);
}

static uint64_t common_bytes(const struct meeting *meetings, size_t count, unsigned kinds,
                             double total)
{
    double weights[64] = {0};
    for (const struct meeting *at = meetings; at < meetings + count; at++) {
        uint64_t both = bears_out(at, kinds) ? bytes_of(&at->later) & bytes_of(&at->earlier) : 0;
        for (; both; both &= both - 1)
            weights[__builtin_ctzll(both)] += (double)at->count;
    }
    uint64_t common = 0;
    for (unsigned byte = 0; byte < 64; byte++)
        common |= (uint64_t)(weights[byte] >= LEAST_COMMON_SHARE * total) << byte;
    return common;
}

static struct line_finding judge_line(struct meeting *meetings, size_t count)
{
    struct counts all = {0}, conflicting = {0};
    for (struct meeting *at = meetings; at < meetings + count; at++) {
        all.of[at->kind] += (double)at->count;
        conflicting.of[at->kind] += conflicts(at) ? (double)at->count : 0;
        bool are_reads = at->later.operation == TOUCH_READ && at->earlier.operation == TOUCH_READ;
        at->shows = are_reads ? SHARING_READ : SHARING_NONE;
    }
    double total = conflicting.of[CONTACT_WATCHED] + conflicting.of[CONTACT_CROWDED];
    double write_share = total / fmax(all.of[CONTACT_WATCHED] + all.of[CONTACT_CROWDED], 1);
    struct line_finding finding = {0};
    if ((conflicting.of[CONTACT_WATCHED] >= LEAST_WATCHED ||
         conflicting.of[CONTACT_CROWDED] >= LEAST_CROWDED) &&
        write_share >= LEAST_WRITE_SHARE) {
        finding.kinds = 1 << CONTACT_WATCHED | 1 << CONTACT_CROWDED;
    } else if (preemptions_prove(meetings, count)) {
        finding.kinds = 1 << CONTACT_PREEMPTED;
        total = conflicting.of[CONTACT_PREEMPTED];
        write_share = 0;
    }
    // Moving one side elsewhere helps unless both are in bytes that the threads have in common.
    uint64_t common = finding.kinds ? common_bytes(meetings, count, finding.kinds, total) : 0;
    for (struct meeting *at = meetings; at < meetings + count; at++) {
        if (!bears_out(at, finding.kinds))
            continue;
        uint64_t later = bytes_of(&at->later), earlier = bytes_of(&at->earlier);
        bool is_false = !(later & earlier) && !(later & common && earlier & common);
        at->shows = is_false ? SHARING_FALSE : SHARING_TRUE;
        finding.shares[is_false] += (double)at->count / total * fmin(2 * write_share, 1);
    }
    return finding;
}

static void file_meeting(struct case_file *file, const struct meeting *meeting, double weight)
{
    double count = (double)meeting->count;
    if (meeting->shows >= SHARING_TRUE) {
        file->conflicts[meeting->shows == SHARING_FALSE].of[meeting->kind] += count;
        file->weights[meeting->shows == SHARING_FALSE] += weight * count;
    } else if (meeting->shows == SHARING_READ) {
        file->reads.of[meeting->kind] += count;
    } else if (conflicts(meeting)) {
        file->others += count;
        file->handovers +=
            meeting->kind == CONTACT_HANDED || meeting->kind == CONTACT_PREEMPTED ? count : 0;
    }
}

struct thread_loss { // in one object
    uint32_t object;
    double ticks[2];
    bool has_part[2];
};

struct court {
    struct dossier *dossier;
    struct case_file *files;
    struct map loss_places;
    VECTOR(struct thread_loss) losses;
};

static bool is_judged(const struct court *court, uint32_t object)
{
    return object && object < court->dossier->rulings.count;
}

static struct thread_loss *loss_of(struct court *court, uint32_t object, uint32_t thread)
{
    uint64_t key = (uint64_t)object << 32 | thread;
    if (!map_get(&court->loss_places, key)) {
        vector_push(&court->losses, (struct thread_loss){.object = object});
        map_put(&court->loss_places, key, court->losses.count);
    }
    return &court->losses.items[map_get(&court->loss_places, key) - 1];
}

static void file_stays(struct court *court, const struct stay *stays, size_t count,
                       struct line_finding finding)
{
    uint64_t samples = 0, turns = 0;
    for (const struct stay *stay = stays; stay < stays + count; stay++) {
        samples += stay->samples;
        turns += stay->turns;
    }
    for (const struct stay *stay = stays; stay < stays + count; stay++) {
        if (!is_judged(court, stay->object))
            continue;
        struct case_file *file = &court->files[stay->object];
        bool is_cold = samples < HOT_SAMPLES && turns;
        file->hot_ticks += samples >= HOT_SAMPLES ? (double)stay->ticks : 0;
        file->cold_ticks += is_cold ? (double)stay->ticks : 0;
        file->cold_proven += is_cold && stay->turns && finding.kinds;
        for (int is_false = 0; is_false < 2; is_false++) {
            double lost = finding.shares[is_false] * (double)stay->concurrent;
            double delay = finding.shares[is_false] * (double)stay->delay;
            (is_cold ? file->cold_lost : file->lost)[is_false] += lost;
            (is_cold ? file->cold_delay : file->delay)[is_false] += delay;
            if (lost > 0)
                loss_of(court, stay->object, stay->thread)->ticks[is_false] += lost;
        }
    }
}

static void try_line(struct court *court, struct meeting *meetings, size_t meeting_count,
                     const struct stay *stays, size_t stay_count)
{
    struct line_finding finding = judge_line(meetings, meeting_count);
    file_stays(court, stays, stay_count, finding);
    // A line weighs as much as its time, however many turns it has had.
    double weight = 1, total = 0;
    for (const struct stay *stay = stays; stay < stays + stay_count; stay++)
        weight += (double)stay->ticks;
    for (const struct meeting *at = meetings; at < meetings + meeting_count; at++)
        total += at->shows >= SHARING_TRUE ? (double)at->count : 0;
    for (const struct meeting *at = meetings; at < meetings + meeting_count; at++) {
        const uint32_t objects[] = {
            at->later.object, at->earlier.object == at->later.object ? 0 : at->earlier.object};
        for (size_t i = 0; i < COUNT_OF(objects); i++) {
            if (!is_judged(court, objects[i]))
                continue;
            file_meeting(&court->files[objects[i]], at, weight / fmax(total, 1));
            if (at->shows < SHARING_TRUE)
                continue;
            loss_of(court, objects[i], at->later.thread)->has_part[at->shows == SHARING_FALSE] =
                true;
            loss_of(court, objects[i], at->earlier.thread)->has_part[at->shows == SHARING_FALSE] =
                true;
        }
    }
}

static double sum_of(const struct counts *counts)
{
    double sum = 0;
    for (size_t kind = 0; kind < CONTACT_KIND_LIMIT; kind++)
        sum += counts->of[kind];
    return sum;
}

static uint64_t whole(double count)
{
    return (uint64_t)fmin(count, 0x1p62);
}

static enum strength strength_of(const struct counts *counts)
{
    double watched = counts->of[CONTACT_WATCHED], crowded = counts->of[CONTACT_CROWDED];
    if (watched >= STRONG_WATCHED || (watched >= LEAST_WATCHED && crowded >= LEAST_CROWDED))
        return STRENGTH_STRONG;
    return watched >= LEAST_WATCHED || crowded >= LEAST_CROWDED ? STRENGTH_MODERATE : STRENGTH_WEAK;
}

static void rule_contended(const struct case_file *file, struct ruling *ruling)
{
    bool is_false = file->weights[1] >= file->weights[0];
    ruling->kind = is_false ? SHARING_FALSE : SHARING_TRUE;
    ruling->strength = strength_of(&file->conflicts[is_false]);
    ruling->contacts = whole(sum_of(&file->conflicts[is_false]));
    // The cold lines that had a turn were drawn by their time, so they stand for all cold ones.
    double rest = (double)ruling->sampled_ticks - file->hot_ticks;
    double scale =
        file->cold_proven >= LEAST_COLD_LINES ? fmax(rest / fmax(file->cold_ticks, 1), 1) : 1;
    ruling->contended_ticks = file->lost[is_false] + scale * file->cold_lost[is_false];
    ruling->gain_ticks = file->delay[is_false] + scale * file->cold_delay[is_false];
}

static void rule(const struct case_file *file, struct ruling *ruling)
{
    double reads = sum_of(&file->reads);
    double handovers =
        file->handovers + file->reads.of[CONTACT_HANDED] + file->reads.of[CONTACT_PREEMPTED];
    // Reads that were seen at once count even if the object is written elsewhere.
    bool may_be_read =
        strength_of(&file->reads) > STRENGTH_WEAK ||
        (double)ruling->written_ticks <= LEAST_WRITE_SHARE * (double)ruling->sampled_ticks;
    if (file->weights[0] + file->weights[1] > 0) {
        rule_contended(file, ruling);
    } else if (may_be_read && reads >= LEAST_HARMLESS &&
               reads >= READS_PER_CONFLICT * file->others) {
        ruling->kind = SHARING_READ;
        ruling->strength = strength_of(&file->reads);
        ruling->contacts = whole(reads);
    } else if ((file->others >= LEAST_HARMLESS || !may_be_read) && handovers >= LEAST_HARMLESS) {
        ruling->migratory = true;
        ruling->contacts = whole(handovers);
    } else if (ruling->is_read_in_common && !ruling->written_ticks && file->others < 1) {
        ruling->kind = SHARING_READ;
    }
}

static int compare_lines(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

void dossier_judge(struct dossier *dossier)
{
    struct court court = {.dossier = dossier,
                          .files = memory_zeroed(dossier->rulings.count + 1, sizeof *court.files)};
    vector_reserve(&dossier->meetings, 1);
    vector_reserve(&dossier->stays, 1);
    vector_sort(&dossier->meetings, compare_lines);
    vector_sort(&dossier->stays, compare_lines);
    struct meeting *meetings = dossier->meetings.items;
    const struct stay *stays = dossier->stays.items;
    for (size_t meetings_left = dossier->meetings.count, stays_left = dossier->stays.count;
         meetings_left || stays_left;) {
        bool meeting_is_first = meetings_left && (!stays_left || meetings->line < stays->line);
        uint64_t line = meeting_is_first ? meetings->line : stays->line;
        size_t meeting_count = 0, stay_count = 0;
        while (meeting_count < meetings_left && meetings[meeting_count].line == line)
            meeting_count++;
        while (stay_count < stays_left && stays[stay_count].line == line)
            stay_count++;
        try_line(&court, meetings, meeting_count, stays, stay_count);
        meetings += meeting_count;
        meetings_left -= meeting_count;
        stays += stay_count;
        stays_left -= stay_count;
    }
    for (size_t object = 1; object < dossier->rulings.count; object++)
        rule(&court.files[object], &dossier->rulings.items[object]);
    // Threads lose their time side by side, but the run waits for the one that loses most.
    VECTOR_EACH (loss, &court.losses) {
        struct ruling *ruling = &dossier->rulings.items[loss->object];
        if (ruling->kind < SHARING_TRUE)
            continue;
        ruling->threads += loss->has_part[ruling->kind == SHARING_FALSE];
        ruling->gain_ticks = fmax(ruling->gain_ticks, loss->ticks[ruling->kind == SHARING_FALSE]);
    }
    free(court.files);
    map_fini(&court.loss_places);
    vector_fini(&court.losses);
}

void dossier_fini(struct dossier *dossier)
{
    vector_fini(&dossier->meetings);
    vector_fini(&dossier->stays);
    vector_fini(&dossier->rulings);
}
