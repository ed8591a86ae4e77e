#include "bed.h"

#include "format/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static void add_folder(struct bed *bed, const char *name, const char *file, time_t written)
{
    WEFT_SCOPED(memory_drop) char *folder = bed_path(bed, name);
    WEFT_SCOPED(memory_drop) char *inside = memory_printf("%s/%s", name, file);
    WEFT_SCOPED(memory_drop) char *path = bed_path(bed, inside);
    assert_int_equal(mkdir(folder, 0700), 0);
    bed_save(bed, inside, (const uint8_t *)"x", 1);
    assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){{written, 0}, {written, 0}}, 0),
                     0);
}

static void expect_newest(struct bed *bed, const char *name)
{
    WEFT_SCOPED(memory_drop) char *expected = bed_path(bed, name);
    WEFT_SCOPED(memory_drop) char *found = NULL;
    struct weft_error err;
    assert_true(trace_find_newest(bed->folder, &found, &err));
    assert_string_equal(found, expected);
}

static void the_newest_recording_is_the_one_written_last(void **state)
{
    struct bed *bed = *state;
    struct weft_error err;
    char *found;
    add_folder(bed, "sources", "main.c", 9000);
    assert_false(trace_find_newest(bed->folder, &found, &err));
    assert_non_null(strstr(err.text, "no recording in"));
    add_folder(bed, "weft-9", EVENTS_FILE, 2000);
    add_folder(bed, "z", EVENTS_FILE, 1000);
    expect_newest(bed, "weft-9");
    add_folder(bed, "weft-10", EVENTS_FILE, 2000);
    expect_newest(bed, "weft-10");
    add_folder(bed, "a", TOTALS_FILE, 3000);
    expect_newest(bed, "a");
}

static void removing_a_recording_leaves_other_files(void **state)
{
    struct bed *bed = *state;
    struct weft_error err;
    bed_save(bed, "notes.txt", (const uint8_t *)"mine", 4);
    assert_false(recording_exists(bed->folder));
    bed_begin(bed, 1, NO_CAP);
    bed_close(bed);
    bed_save(bed, TOTALS_DRAFT_FILE, (const uint8_t *)"x", 1);
    assert_true(recording_exists(bed->folder));
    assert_true(recording_remove(bed->folder, &err));
    assert_false(recording_exists(bed->folder));
    assert_int_equal(bed_file_size(bed, "notes.txt"), 4);
}

static void a_recording_is_all_of_its_parts(void **state)
{
    struct bed *bed = *state;
    struct weft_error err;
    const char *const others[] = {"07.events", "+7.events", "4294967303.events", "7.events~",
                                  ".totals"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        bed_save(bed, others[i], (const uint8_t *)"mine", 4);
    assert_false(recording_exists(bed->folder));

    defs_init(&bed->defs);
    assert_true(writer_open_part(bed->folder, 10, NO_CAP, &bed->defs, &bed->writer, &err));
    assert_true(writer_close(bed->writer, &(struct buffer){0}, &err));
    bed->writer = NULL;
    assert_true(bed_file_size(bed, "10.events") && bed_file_size(bed, "10.totals"));
    bed_save(bed, "9.totals.new", (const uint8_t *)"x", 1);
    struct id_list parts;
    assert_true(folder_list_parts(bed->folder, &parts));
    assert_int_equal(parts.count, 2);
    assert_memory_equal(parts.items, ((uint32_t[]){9, 10}), 2 * sizeof(uint32_t));
    vector_fini(&parts);

    assert_true(recording_exists(bed->folder));
    assert_true(recording_remove(bed->folder, &err));
    assert_false(recording_exists(bed->folder));
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        WEFT_SCOPED(memory_drop) char *path = bed_path(bed, others[i]);
        assert_int_equal(unlink(path), 0);
    }
}

static void the_writer_replaces_nothing_and_follows_no_link(void **state)
{
    struct bed *bed = *state;
    WEFT_SCOPED(memory_drop) char *path = bed_path(bed, EVENTS_FILE);
    struct weft_error err;
    defs_init(&bed->defs);
    assert_int_equal(symlink("elsewhere", path), 0);
    assert_false(writer_open(bed->folder, NO_CAP, &bed->defs, &bed->writer, &err));
    assert_int_equal(err.os_errno, EEXIST);
    assert_int_equal(bed_file_size(bed, "elsewhere"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BED_TEST(the_newest_recording_is_the_one_written_last),
        BED_TEST(removing_a_recording_leaves_other_files),
        BED_TEST(a_recording_is_all_of_its_parts),
        BED_TEST(the_writer_replaces_nothing_and_follows_no_link),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
