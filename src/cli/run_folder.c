#include "cli/run_folder.h"

#include "base/memory.h"
#include "format/writer.h"
#include "monitor/roll.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define PRIVATE 0700 // a recording holds command lines and names from the program

#define READY "ready"       // in a roll: the folder has been checked and cleared
#define CLEARING "clearing" // in a roll that an earlier job left: a rank is removing it
#define PAUSE_US 5000
#define READY_PAUSES 12000 // a minute
#define EARLIER_JOB_PAUSES 600
#define MAX_NAMES 1000

static bool make_named_after(const char *program, char **folder, struct weft_error *err)
{
    char name[33], when[32];
    snprintf(name, sizeof name, "%s", basename(program));
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("._+-", *at))
            *at = '_';
    time_t now = time(NULL);
    strftime(when, sizeof when, "%Y%m%d-%H%M%S", localtime(&now));

    for (int attempt = 1;; attempt++) {
        *folder = attempt == 1 ? memory_printf("weft-%s-%s", name, when)
                               : memory_printf("weft-%s-%s-%d", name, when, attempt);
        if (!mkdir(*folder, PRIVATE))
            return true;
        if (errno != EEXIST)
            return weft_fail_errno(err, "cannot make %s here; choose another place with -o",
                                   *folder);
        free(*folder);
    }
}

static bool refuse_recording(const char *folder, struct weft_error *err)
{
    return weft_fail(err, WEFT_ERR_USAGE,
                     "%s already holds a recording; choose another name, or add --overwrite",
                     folder);
}

// Empties a folder that exists, but for `own_roll`. Another roll is a recording that has begun.
static bool clear(const char *folder, const char *own_roll, bool overwrite, struct weft_error *err)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return weft_fail_errno(err, "cannot record into %s", folder);
    bool has_recording = recording_exists(folder), has_others = false;
    for (struct dirent *entry; (entry = readdir(listing));) {
        const char *name = entry->d_name;
        if (!strcmp(name, ".") || !strcmp(name, "..") || !strcmp(name, basename(own_roll)))
            continue;
        has_others = true;
        has_recording |= roll_is_name(name);
        WEFT_SCOPED(memory_drop) char *path = memory_printf("%s/%s", folder, name);
        if (overwrite && roll_is_name(name))
            roll_remove(path);
    }
    closedir(listing);
    if (has_recording)
        return overwrite ? recording_remove(folder, err) : refuse_recording(folder, err);
    return !has_others || weft_fail(err, WEFT_ERR_USAGE,
                                    "%s holds other files; name a new or empty folder", folder);
}

bool run_folder_make(const char *wanted, const char *program, bool overwrite, char **folder,
                     struct weft_error *err)
{
    if (!wanted)
        return make_named_after(program, folder, err);
    *folder = memory_text(wanted);
    if (!mkdir(wanted, PRIVATE))
        return true;
    if (errno != EEXIST)
        return weft_fail_errno(err, "cannot make the folder %s", wanted);
    return clear(wanted, "", overwrite, err);
}

// Whoever makes the roll readies the folder, and the others wait for that. If it fails, the roll
// goes, and each of the others comes to the same refusal in its turn.
static bool await_roll(const char *folder, const char *roll, bool overwrite, struct weft_error *err)
{
    for (int pauses = 0; pauses < READY_PAUSES; pauses++) {
        if (!mkdir(roll, PRIVATE)) {
            if (clear(folder, roll, overwrite, err) &&
                (roll_claim(roll, READY) || weft_fail_errno(err, "cannot write to %s", folder)))
                return true;
            roll_remove(roll);
            return false;
        }
        if (errno != EEXIST)
            return weft_fail_errno(err, "cannot record into %s", folder);
        if (roll_has(roll, READY))
            return true;
        usleep(PAUSE_US);
    }
    return weft_fail(err, WEFT_ERR_SYSTEM, "the rank that was to ready %s never did; remove it",
                     folder);
}

// This rank has been here before: in an earlier command of this job, which other ranks may yet be
// finishing, or in a job that had the same id and was cut short.
static void outlast_earlier_roll(const char *roll, const char *member)
{
    for (int pauses = 0; pauses < EARLIER_JOB_PAUSES && roll_has(roll, member); pauses++)
        usleep(PAUSE_US);
    if (!roll_has(roll, member) || !roll_claim(roll, CLEARING))
        return;
    if (roll_has(roll, member))
        roll_remove(roll);
    else // another rank has made a new one meanwhile
        roll_release(roll, CLEARING);
}

static bool join(const char *folder, const struct rank_place *place, bool overwrite,
                 struct weft_error *err)
{
    if (mkdir(folder, PRIVATE) && errno != EEXIST)
        return weft_fail_errno(err, "cannot make the folder %s", folder);
    WEFT_SCOPED(memory_drop) char *roll = roll_path(folder, place->job);
    char member[ROLL_MEMBER_BYTES];
    roll_name_rank(place->rank, member);
    for (int tries = 0; tries < 4; tries++) {
        if (!await_roll(folder, roll, overwrite, err))
            return false;
        if (roll_claim(roll, member))
            return true;
        if (errno != EEXIST && errno != ENOENT)
            return weft_fail_errno(err, "cannot write to %s", folder);
        if (!overwrite)
            return refuse_recording(folder, err);
        outlast_earlier_roll(roll, member);
    }
    return weft_fail(err, WEFT_ERR_SYSTEM, "cannot replace the recording in %s; remove it", folder);
}

bool run_folder_join(const char *wanted, const struct rank_place *place, bool overwrite,
                     char **folder, struct weft_error *err)
{
    if (wanted) {
        *folder = memory_text(wanted);
        return join(wanted, place, overwrite, err);
    }
    // Ranks agree on nothing but the job: not on the time, nor even on the program.
    uint32_t id = (uint32_t)(place->job >> 32);
    for (int attempt = 1;; attempt++) {
        *folder = attempt == 1 ? memory_printf("weft-job-%08" PRIx32, id)
                               : memory_printf("weft-job-%08" PRIx32 "-%d", id, attempt);
        if (join(*folder, place, false, err))
            return true;
        if (err->code != WEFT_ERR_USAGE || attempt == MAX_NAMES)
            return false;
        free(*folder);
    }
}

void run_folder_discard(const char *folder)
{
    struct weft_error ignored;
    recording_remove(folder, &ignored);
    rmdir(folder);
}
