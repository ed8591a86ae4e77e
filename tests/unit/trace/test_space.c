// The size cap, and disks that fill up or fail.
#include "bed.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

// A small disk, played by this program's own versions of the calls that the writer links to.
static struct {
    const struct bed *bed; // NULL while the disk is the real one
    uint64_t bytes;
    int failure;
    bool can_reserve;
    int reserve_fd;
    uint64_t reserved_bytes;
} disk;

static uint64_t folder_bytes(const struct bed *bed)
{
    return bed_file_size(bed, EVENTS_FILE) + bed_file_size(bed, TOTALS_FILE) +
           bed_file_size(bed, TOTALS_DRAFT_FILE);
}

static uint64_t free_bytes(void)
{
    int flags = fcntl(disk.reserve_fd, F_GETFL);
    bool held = flags >= 0 && (flags & O_TMPFILE) == O_TMPFILE;
    uint64_t used = folder_bytes(disk.bed) + (held ? disk.reserved_bytes : 0);
    return used < disk.bytes ? disk.bytes - used : 0;
}

ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
    if (disk.bed && n > free_bytes() && !(n = free_bytes())) {
        errno = disk.failure;
        return -1;
    }
    return syscall(SYS_pwrite64, fd, buf, n, offset);
}

int fallocate(int fd, int mode, off_t offset, off_t len)
{
    (void)mode, (void)offset;
    if (!disk.bed || !disk.can_reserve || (uint64_t)len > free_bytes()) {
        errno = ENOSPC;
        return -1;
    }
    disk.reserve_fd = fd;
    disk.reserved_bytes = (uint64_t)len;
    return 0;
}

int fstatvfs(int fildes, struct statvfs *buf)
{
    (void)fildes;
    *buf = (struct statvfs){.f_frsize = 1, .f_bavail = disk.bed ? free_bytes() : UINT32_MAX};
    return 0;
}

static void begin_on_small_disk(struct bed *bed, uint64_t bytes, int failure, bool can_reserve)
{
    struct weft_error err;
    assert_true(recording_remove(bed->folder, &err));
    disk = (__typeof__(disk)){bed, bytes, failure, can_reserve, -1, 0};
    bed_begin(bed, bytes, NO_CAP);
}

static int leave_small_disk(void **state)
{
    disk.bed = NULL;
    return bed_teardown(state);
}

static void grow_totals(struct bed *bed, size_t bytes)
{
    while (bytes--)
        vector_push(&bed->totals, (uint8_t)bed_random(bed, 256));
}

// Totals go on, so the note on why events stopped is not one of a loss.
static bool stop_is_noted(const struct bed *bed, const char *cause)
{
    VECTOR_EACH (note, &trace_defs(bed->trace)->notes)
        if (note->level == NOTE_MISSING && strstr(note->text, cause))
            return true;
    return false;
}

// Every event up to the stated time is there, no byte is torn, and the totals are whole.
static uint64_t expect_clean_stop(struct bed *bed, const char *cause)
{
    bed_read(bed, NULL);
    uint64_t until = defs_run(trace_defs(bed->trace))->events_until;
    assert_in_range(until, 1, bed->now - 1);
    assert_int_equal(defs_run(trace_defs(bed->trace))->events, defs_run(&bed->defs)->events);
    bed_expect_totals(bed);
    bed_replay(bed, WHOLE_RUN);
    bed_expect_nothing_invented(bed);
    VECTOR_EACH (actor, &bed->threads) {
        struct story told = actor->told, heard = actor->heard;
        while (told.count && (until == 1 || vector_last(&told)->time > until))
            told.count--;
        heard.count = heard.count < told.count ? heard.count : told.count;
        expect_same_story(&heard, &told);
    }
    assert_true(stop_is_noted(bed, cause));
    assert_int_equal(trace_defs(bed->trace)->notes.count, 2);

    bed_remove(bed, TOTALS_FILE);
    bed_read(bed, WHOLE_RUN);
    assert_null(bed_loss(bed, "damaged"));
    return until;
}

static void the_cap_holds_and_is_used(void **state)
{
    struct bed *bed = *state;
    for (uint64_t cap = 6000; cap < 600000; cap += cap / 2) {
        bed_begin(bed, cap, cap);
        while (!defs_run(&bed->defs)->events_until) {
            bed_play(bed, 20, 200);
            assert_in_range(folder_bytes(bed), 0, cap);
        }
        bed_store_totals(bed);
        bed_play(bed, 20, 200);
        bed_close(bed);
        assert_in_range(folder_bytes(bed), cap * 2 / 3, cap);
        expect_clean_stop(bed, "size cap");
        assert_true(stop_is_noted(bed, "size cap")); // the events file says so by itself
    }
}

static void a_quiet_thread_is_stored_up_to_the_cap_too(void **state)
{
    struct bed *bed = *state;
    bed_begin(bed, 1, 200000);
    uint32_t quiet = bed_add_thread(bed), busy = bed_add_thread(bed);
    bed_tell(bed, quiet, &(struct plain_event){1, EVENT_ENTER, 2, {0}}, 1);
    bed->threads.items[quiet].depth = 1;
    uint64_t before = 0;
    while (!defs_run(&bed->defs)->events_until) {
        before = bed->now;
        bed_tell_random(bed, busy, 1000);
    }
    bed_close(bed);
    uint64_t until = expect_clean_stop(bed, "size cap");
    assert_in_range(until, before * 9 / 10, bed->now);
    assert_int_equal(vector_last(&bed->threads.items[quiet].heard)->time, until);
}

static void growing_totals_push_events_out_of_the_cap(void **state)
{
    struct bed *bed = *state;
    bed_begin(bed, 1, 100000);
    bed_play(bed, 150, 200);
    bed_store_totals(bed);
    assert_int_equal(defs_run(&bed->defs)->events_until, 0);
    grow_totals(bed, 70000);
    bed_close(bed);
    assert_in_range(folder_bytes(bed), 85000, 100000);
    expect_clean_stop(bed, "size cap");
}

static void totals_are_stored_even_past_the_cap(void **state)
{
    struct bed *bed = *state;
    bed_begin(bed, 1, 100);
    bed_play(bed, 20, 200);
    bed_close(bed);
    assert_int_equal(bed_file_size(bed, EVENTS_FILE), FILE_HEADER_BYTES);
    expect_clean_stop(bed, "size cap");
}

static void a_file_size_limit_leaves_no_torn_chunk(void **state)
{
    struct bed *bed = *state;
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    signal(SIGXFSZ, SIG_IGN);
    for (rlim_t limit = 3000; limit < 40000; limit += 1777) {
        assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, usual.rlim_max}), 0);
        bed_begin(bed, limit, NO_CAP);
        bed_play(bed, 200, 200);
        bed_close(bed);
        assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
        // At most one chunk is lost. It holds random records, so it grows with the vocabulary.
        const uint64_t chunk_bytes = UINT64_C(100) * EVENT_KIND_LIMIT;
        assert_in_range(bed_file_size(bed, EVENTS_FILE) + chunk_bytes, limit, limit + chunk_bytes);
        expect_clean_stop(bed, strerror(EFBIG));
    }
}

static void a_full_disk_gives_up_the_end_of_the_events_for_the_totals(void **state)
{
    struct bed *bed = *state;
    for (uint64_t bytes = 40000; bytes < 70000; bytes += 3001) {
        int failure = bytes % 2 ? ENOSPC : EDQUOT;
        begin_on_small_disk(bed, bytes, failure, false);
        for (int second = 0; second < 6; second++) {
            bed_play(bed, 50, 200);
            grow_totals(bed, 1000);
            bed_store_totals(bed);
        }
        bed_close(bed);
        assert_in_range(bed_file_size(bed, EVENTS_FILE), bytes - 35000, bytes);
        assert_int_equal(bed_file_size(bed, TOTALS_DRAFT_FILE), 0);
        expect_clean_stop(bed, strerror(failure));
    }
}

static void reserved_room_saves_the_events_on_a_full_disk(void **state)
{
    struct bed *bed = *state;
    begin_on_small_disk(bed, 300000, ENOSPC, true);
    if (disk.reserve_fd < 0)
        skip(); // this file system has no nameless files
    bed_play(bed, 300, 200);
    uint64_t until = defs_run(&bed->defs)->events_until;
    grow_totals(bed, 100000);
    bed_close(bed);
    assert_int_equal(expect_clean_stop(bed, strerror(ENOSPC)), until);
}

static void events_stay_and_explain_themselves_if_the_totals_can_never_fit(void **state)
{
    struct bed *bed = *state;
    struct weft_error err;
    begin_on_small_disk(bed, 30000, ENOSPC, false);
    bed_play(bed, 300, 200);
    grow_totals(bed, 40000);
    bool closed = writer_close(bed->writer, &bed->totals, &err);
    bed->writer = NULL;
    assert_false(closed);
    assert_int_equal(err.os_errno, ENOSPC);
    bed_read(bed, WHOLE_RUN);
    assert_true(bed_expect_nothing_invented(bed) > 3000);
    assert_true(stop_is_noted(bed, strerror(ENOSPC)));
    assert_non_null(bed_loss(bed, "0.totals is missing"));
    assert_null(bed_loss(bed, "unfinished"));
}

static void a_failing_disk_stops_events_and_keeps_the_old_totals(void **state)
{
    struct bed *bed = *state;
    struct weft_error err;
    begin_on_small_disk(bed, 30000, EIO, false);
    bed_play(bed, 20, 20);
    bed_store_totals(bed);
    bed_play(bed, 300, 200);
    uint64_t size = bed_file_size(bed, EVENTS_FILE), totals_size = bed_file_size(bed, TOTALS_FILE);
    grow_totals(bed, 10000);
    assert_false(writer_store_totals(bed->writer, &bed->totals, &err));
    assert_int_equal(err.os_errno, EIO);
    assert_int_equal(folder_bytes(bed), size + totals_size);
    disk.bed = NULL;
    bed_close(bed);
    expect_clean_stop(bed, strerror(EIO));
}

static void a_disk_that_is_full_from_the_start_stops_no_run(void **state)
{
    struct bed *bed = *state;
    begin_on_small_disk(bed, 10, ENOSPC, false);
    bed_play(bed, 20, 20);
    disk.bed = NULL;
    bed_close(bed);
    bed_read(bed, WHOLE_RUN);
    bed_expect_totals(bed);
    assert_true(stop_is_noted(bed, strerror(ENOSPC)));
    assert_int_equal(trace_defs(bed->trace)->notes.count, 2);
}

#define DISK_TEST(test) cmocka_unit_test_setup_teardown(test, bed_setup, leave_small_disk)

int main(void)
{
    const struct CMUnitTest tests[] = {
        BED_TEST(the_cap_holds_and_is_used),
        BED_TEST(a_quiet_thread_is_stored_up_to_the_cap_too),
        BED_TEST(growing_totals_push_events_out_of_the_cap),
        BED_TEST(totals_are_stored_even_past_the_cap),
        BED_TEST(a_file_size_limit_leaves_no_torn_chunk),
        DISK_TEST(a_full_disk_gives_up_the_end_of_the_events_for_the_totals),
        DISK_TEST(reserved_room_saves_the_events_on_a_full_disk),
        DISK_TEST(events_stay_and_explain_themselves_if_the_totals_can_never_fit),
        DISK_TEST(a_failing_disk_stops_events_and_keeps_the_old_totals),
        DISK_TEST(a_disk_that_is_full_from_the_start_stops_no_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
