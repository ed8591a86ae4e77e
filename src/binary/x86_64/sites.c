#include "binary/x86_64/sites.h"

#include "binary/sorted.h"

enum {
    SHORT_BACK = 128, // a short branch's reach, from its end
    SHORT_ON = 127,
    MAX_LENT = 8,
    MAX_PADDING_BYTES = 4096,
};

struct fit {
    uint64_t moved_end;
    struct entrances outside; // the ways in from code that stays
};

static void fit_fini(struct fit *fit)
{
    vector_fini(&fit->outside);
}

void sites_init(struct sites *sites, const struct survey *survey, const struct screening *screening)
{
    *sites = (struct sites){.survey = survey, .screening = screening};
    sites->of_region = memory_zeroed(survey->layout->regions.count, sizeof *sites->of_region);
}

void sites_fini(struct sites *sites)
{
    free(sites->of_region);
    vector_fini(&sites->islands);
    vector_fini(&sites->redirects);
    map_fini(&sites->used_padding);
}

static struct site *site_of(const struct sites *sites, const struct region *region)
{
    return &sites->of_region[region - sites->survey->layout->regions.items];
}

// Where the next region starts, or the section ends.
static uint64_t limit_of(const struct layout *layout, const struct code_range *code,
                         const struct region *region)
{
    bool has_next = region != vector_last(&layout->regions) && region[1].address < code->end;
    return has_next ? region[1].address : code->end;
}

// The end of the nops from `start`, looking no further than `enough`.
static uint64_t padding_end(const struct code_range *code, uint64_t start, uint64_t enough,
                            uint64_t limit)
{
    struct instruction instruction;
    while (start < enough && instruction_at(code, start, &instruction) && instruction.is_padding &&
           instruction_end(&instruction) <= limit)
        start += instruction.size;
    return start;
}

struct moved { // by offset from the entry
    bool starts[SURVEY_WINDOW_BYTES + 1];
    bool needs_entrance[SURVEY_WINDOW_BYTES + 1]; // follows a jump or a return, and is not padding
    size_t unexplained;
};

// Finds whole instructions from the entry up to `wanted` at least.
static enum refusal measure(const struct layout *layout, const struct region *region,
                            uint64_t patch_end, uint64_t wanted, struct moved *moved, uint64_t *end)
{
    const struct code_range *code = layout_code_at(layout, region->address);
    bool reachable = true;
    uint64_t at = region->address;
    for (struct instruction instruction; at < wanted && at < region->end; at += instruction.size) {
        if (!instruction_at(code, at, &instruction) || instruction_end(&instruction) > region->end)
            return REFUSAL_DATA;
        if (instruction.is_immovable ||
            instruction_end(&instruction) - region->address > SURVEY_WINDOW_BYTES ||
            ((instruction.rip_at || instruction.branch_bytes) &&
             instruction.target - layout->start > layout->end - layout->start))
            return REFUSAL_IMMOVABLE;
        if (instruction.flow == FLOW_CALL && instruction_end(&instruction) < wanted)
            return REFUSAL_EARLY_CALL;
        moved->starts[at - region->address] = true;
        if (!reachable && !instruction.is_padding) {
            moved->needs_entrance[at - region->address] = true;
            moved->unexplained++;
        }
        if (reachable || !instruction.is_padding)
            reachable = instruction_falls_through(&instruction);
    }
    *end = at;
    if (at < patch_end &&
        (reachable || padding_end(code, at, patch_end, limit_of(layout, code, region)) < patch_end))
        return REFUSAL_TOO_SHORT;
    return REFUSAL_NONE;
}

// Tries overwriting `patch_bytes`, and moving at least the instructions that start before `wanted`.
static enum refusal try_fit(const struct sites *sites, const struct region *region,
                            unsigned patch_bytes, uint64_t wanted, struct fit *fit)
{
    const struct layout *layout = sites->survey->layout;
    uint64_t entry = region->address, patch_end = entry + patch_bytes;
    struct moved moved = {0};
    enum refusal refusal =
        measure(layout, region, patch_end, wanted > patch_end ? wanted : patch_end, &moved,
                &fit->moved_end);
    if (refusal)
        return refusal;
    uint64_t end = fit->moved_end > patch_end ? fit->moved_end : patch_end;
    if (survey_is_relocated(sites->survey, entry, end))
        return REFUSAL_TEXT_RELOCATION;

    entrances_find(sites->survey, layout_code_at(layout, entry), entry, end, &fit->outside);
    size_t kept = 0;
    VECTOR_EACH (way, &fit->outside) {
        uint64_t offset = way->target - entry;
        if (!way->branch_bytes || !moved.starts[offset])
            return REFUSAL_BRANCHED_INTO;
        moved.unexplained -= moved.needs_entrance[offset];
        moved.needs_entrance[offset] = false;
        if (way->source < entry || way->source >= fit->moved_end)
            fit->outside.items[kept++] = *way;
    }
    fit->outside.count = kept;
    // What nothing known leads to is data, or is reached in a way that was missed.
    return moved.unexplained ? REFUSAL_TOO_SHORT : REFUSAL_NONE;
}

static bool in_reach(uint64_t branch_end, uint64_t address)
{
    return address + SHORT_BACK - branch_end <= SHORT_BACK + SHORT_ON;
}

// Hand-written code may run on through the padding, into the next function.
static bool ends_for_good(const struct code_range *code, const struct region *region)
{
    struct instruction last;
    if (!instruction_holding(code, region->address, region->end - 1, &last) ||
        instruction_end(&last) != region->end)
        return false;
    return !instruction_falls_through(&last) || *code_bytes(code, region->end) == 0xcc;
}

static uint64_t take_padding(struct sites *sites, const struct region *before, uint64_t branch_end)
{
    const struct layout *layout = sites->survey->layout;
    const struct code_range *code = layout_code_at(layout, before->address);
    uint64_t limit = limit_of(layout, code, before);
    // A tiny function's own jump spills into its padding.
    uint64_t first =
        before->end - before->address < JUMP_BYTES ? before->address + JUMP_BYTES : before->end;
    if (first + JUMP_BYTES > limit || limit - first > MAX_PADDING_BYTES)
        return 0;
    uint64_t end = padding_end(code, before->end, limit, limit);
    for (uint64_t at = first; at + JUMP_BYTES <= end; at += JUMP_BYTES) {
        if (!in_reach(branch_end, at) || map_get(&sites->used_padding, at))
            continue;
        WEFT_SCOPED(fit_fini) struct fit fit = {0};
        entrances_find(sites->survey, code, before->end, at + JUMP_BYTES, &fit.outside);
        if (fit.outside.count || !ends_for_good(code, before))
            return 0;
        map_put(&sites->used_padding, at, 1);
        return at;
    }
    return 0;
}

static uint64_t take_from_donor(struct sites *sites, const struct region *donor,
                                uint64_t branch_end)
{
    struct site *site = site_of(sites, donor);
    unsigned offset = JUMP_BYTES * (1u + site->lent);
    if (site->island || site->lent == MAX_LENT || !in_reach(branch_end, donor->address + offset) ||
        donor->address + offset + JUMP_BYTES > donor->end ||
        screening_check(sites->screening, donor))
        return 0;
    WEFT_SCOPED(fit_fini) struct fit fit = {0};
    if (try_fit(sites, donor, offset + JUMP_BYTES, site->moved_end, &fit) || fit.outside.count)
        return 0;
    site->moved_end = fit.moved_end;
    site->lent++;
    return donor->address + offset;
}

// Room for an island that a short branch can reach, or 0. Padding is preferred, because an unwinder
// that interrupts the island would apply a donor's rules to it.
static uint64_t take_room(struct sites *sites, const struct region *taker, uint64_t branch_end)
{
    const struct layout *layout = sites->survey->layout;
    size_t first =
        count_below(&layout->regions, branch_end > SHORT_BACK ? branch_end - SHORT_BACK : 0);
    size_t end = count_below(&layout->regions, branch_end + SHORT_ON);
    uint64_t room = 0;
    for (size_t i = first ? first - 1 : 0; i < end && !room; i++)
        room = take_padding(sites, &layout->regions.items[i], branch_end);
    for (size_t i = first ? first - 1 : 0; i < end && !room; i++)
        if (&layout->regions.items[i] != taker)
            room = take_from_donor(sites, &layout->regions.items[i], branch_end);
    return room;
}

// `spare` is room in the function's own dead bytes, or 0.
static uint64_t island_for(struct sites *sites, const struct region *region,
                           const struct entrance *branch, size_t first_island, uint64_t *spare)
{
    for (size_t i = first_island; i < sites->islands.count; i++) {
        const struct island *island = &sites->islands.items[i];
        if (!island->calls && island->target == branch->target &&
            in_reach(branch->source_end, island->address))
            return island->address;
    }
    uint64_t room = *spare;
    if (room && in_reach(branch->source_end, room))
        *spare = 0;
    else
        room = take_room(sites, region, branch->source_end);
    if (room)
        vector_push(&sites->islands, (struct island){room, branch->target, false});
    return room;
}

// Finds the islands that a fit needs, and makes it the function's site.
static bool commit(struct sites *sites, const struct region *region, unsigned patch_bytes,
                   const struct fit *fit)
{
    size_t first_island = sites->islands.count, first_redirect = sites->redirects.count;
    struct site site = {.moved_end = fit->moved_end, .lent = patch_bytes > JUMP_BYTES};
    uint64_t spare = site.lent ? region->address + JUMP_BYTES : 0;
    bool found = true;
    if (patch_bytes == SHORT_JUMP_BYTES) {
        site.island = take_room(sites, region, region->address + SHORT_JUMP_BYTES);
        vector_push(&sites->islands, (struct island){site.island, region->address, true});
        found = site.island;
    }
    for (size_t i = 0; found && i < fit->outside.count; i++) {
        struct redirect redirect = {fit->outside.items[i], 0};
        if (redirect.branch.branch_bytes == 1) {
            redirect.island = island_for(sites, region, &redirect.branch, first_island, &spare);
            found = redirect.island;
        }
        vector_push(&sites->redirects, redirect);
    }
    if (found) {
        *site_of(sites, region) = site;
    } else {
        sites->islands.count = first_island;
        sites->redirects.count = first_redirect;
    }
    return found;
}

// The end of the last short branch that comes from further on in the function; 0 if there is no
// short branch at all, and UINT64_MAX if one comes from elsewhere.
static uint64_t loop_end(const struct region *region, const struct fit *fit)
{
    uint64_t end = 0;
    VECTOR_EACH (way, &fit->outside) {
        if (way->branch_bytes != 1)
            continue;
        if (way->source < region->address || way->source >= region->end)
            return UINT64_MAX;
        end = way->source_end > end ? way->source_end : end;
    }
    return end;
}

// A function that only sets an argument and jumps on is moved whole. That saves a jump, and the
// original one makes a good gate (binary/controls.h).
static void take_last_jump(const struct sites *sites, const struct region *region, struct fit *fit)
{
    const struct code_range *code = layout_code_at(sites->survey->layout, region->address);
    if (fit->moved_end + JUMP_BYTES != region->end || *code_bytes(code, fit->moved_end) != 0xe9)
        return;
    WEFT_SCOPED(fit_fini) struct fit whole = {0};
    if (!fit->outside.count && !try_fit(sites, region, JUMP_BYTES, region->end, &whole) &&
        !whole.outside.count)
        fit->moved_end = whole.moved_end;
}

enum refusal sites_add(struct sites *sites, const struct region *region)
{
    if (site_of(sites, region)->moved_end)
        return REFUSAL_NONE;
    enum refusal refusal = screening_check(sites->screening, region);
    if (refusal)
        return refusal;

    // A long jump, taking along any small loop that leads back into it.
    WEFT_SCOPED(fit_fini) struct fit fit = {0};
    refusal = try_fit(sites, region, JUMP_BYTES, 0, &fit);
    if (!refusal)
        take_last_jump(sites, region, &fit);
    for (bool fits = !refusal; fits;) {
        uint64_t end = loop_end(region, &fit);
        if (!end && commit(sites, region, JUMP_BYTES, &fit))
            return REFUSAL_NONE;
        fits = end && end != UINT64_MAX && !try_fit(sites, region, JUMP_BYTES, end, &fit);
    }

    static const unsigned with_islands[] = {SHORT_JUMP_BYTES, JUMP_BYTES, 2 * JUMP_BYTES};
    for (size_t i = 0; i < COUNT_OF(with_islands); i++) {
        unsigned bytes = with_islands[i];
        if ((bytes <= JUMP_BYTES || region->address + bytes <= region->end) &&
            !try_fit(sites, region, bytes, 0, &fit) && commit(sites, region, bytes, &fit))
            return REFUSAL_NONE;
    }
    return refusal ? refusal : REFUSAL_BRANCHED_INTO;
}
