// The machine's own C library: the agent's hooks must fit, and its plan goes through the cache.
#include "base/bytes.h"
#include "binary/layout.h"
#include "binary/plan.h"
#include "binary/slow_path.h"
#include "binary/workshop.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <pthread.h>
#include <sys/stat.h>

static struct binary *open_loaded(const char *name)
{
    struct link_map *loaded;
    assert_int_equal(dlinfo(dlopen(name, RTLD_LAZY | RTLD_NOLOAD), RTLD_DI_LINKMAP, &loaded), 0);
    return workshop_binary(loaded->l_name);
}

static void expect_hooks(const char *library, const char *const *symbols, size_t count)
{
    struct binary *binary = open_loaded(library);
    struct stub_request *requests = memory_zeroed(count, sizeof *requests);
    for (size_t i = 0; i < count; i++)
        requests[i] = (struct stub_request){.address = binary_find_symbol(binary, symbols[i]),
                                            .kind = i % 2 ? STUB_WRAPPER : STUB_WATCHER};
    plan_free(plan_new(binary, requests, count));
    for (size_t i = 0; i < count; i++)
        if (requests[i].refusal)
            fail_msg("%s: %s", symbols[i], requests[i].refusal);
    free(requests);
    binary_free(binary);
}

static void only_the_c_library_has_a_slow_path_for_mutexes(void **state)
{
    (void)state;
    struct binary *libc = open_loaded("libc.so.6"), *loader = open_loaded("ld-linux-x86-64.so.2");
    struct hook_caller caller = {0};
    assert_int_equal(slow_path_of_mutex(loader, &caller), 0);
    uint64_t wait = slow_path_of_mutex(libc, &caller);
    assert_true(wait > binary_find_symbol(libc, "__lll_lock_wait_private"));
    assert_int_equal(caller.start, binary_find_symbol(libc, "pthread_mutex_lock"));
    assert_true(caller.frame_bytes && caller.frame_bytes % 16 == 0); // as the ABI has it at a call
    binary_free(libc);
    binary_free(loader);
}

static void the_hooks_fit(void **state)
{
    (void)state;
    static const char *const in_libc[] = {"_dl_find_object",
                                          "execve",
                                          "_Fork",
                                          "_exit",
                                          "syscall",
                                          "read",
                                          "longjmp",
                                          "__longjmp_chk",
                                          "dlopen",
                                          "dlsym",
                                          "prctl",
                                          "sigaltstack",
                                          "pthread_create",
                                          "pthread_mutex_lock",
                                          "pthread_mutex_unlock",
                                          "pthread_cond_wait",
                                          "pthread_spin_lock",
                                          "pthread_spin_unlock"};
    static const char *const in_loader[] = {"_dl_debug_state"};
    expect_hooks("libc.so.6", in_libc, COUNT_OF(in_libc));
    expect_hooks("ld-linux-x86-64.so.2", in_loader, COUNT_OF(in_loader));
}

static void expect_untimed(struct binary *binary, const struct stub_request *requests,
                           const char *symbol, bool untimed)
{
    ptrdiff_t index = binary_function_at(binary, binary_find_symbol(binary, symbol));
    assert_true(index >= 0);
    assert_int_equal(requests[index].untimed, untimed);
}

// Probes every function. Returns all that a process would be given.
static struct buffer plan_libc(uint32_t first_id)
{
    struct binary *binary = open_loaded("libc.so.6");
    const struct function *functions;
    size_t count = binary_functions(binary, &functions), refused = 0;
    struct stub_request *requests = memory_zeroed(count, sizeof *requests);
    for (uint32_t i = 0; i < count; i++)
        requests[i] = (struct stub_request){.address = functions[i].address, .id = first_id + i};
    struct plan *plan = plan_new(binary, requests, count);
    for (size_t i = 0; i < count; i++)
        refused += requests[i].refusal != NULL;
    assert_true(count > 2000 && refused * 100 < count);
    expect_untimed(binary, requests, "__sigsetjmp", true);
    expect_untimed(binary, requests, "vfork", true);
    expect_untimed(binary, requests, "swapcontext", true);
    expect_untimed(binary, requests, "dlopen", true);
    expect_untimed(binary, requests, "malloc", false);

    struct plan_shape shape = plan_shape(plan);
    struct buffer out = {0};
    size_t poke_bytes = shape.poke_count * sizeof(struct poke);
    vector_extend(&out, poke_bytes + shape.image_bytes);
    plan_place(plan, (struct plan_place){0x7f0010000000, 0x7f0000000000}, out.items + poke_bytes,
               (struct poke *)out.items);
    plan_free(plan);
    free(requests);
    binary_free(binary);
    return out;
}

static void expect_plan(const struct buffer *expected, uint32_t first_id)
{
    WEFT_SCOPED(buffer_fini) struct buffer found = plan_libc(first_id);
    assert_int_equal(found.count, expected->count);
    assert_memory_equal(found.items, expected->items, found.count);
}

// Each store makes a new file, so an unchanged inode shows that the old one was loaded.
static ino_t cached_inode(const char *pattern)
{
    glob_t found;
    struct stat status;
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 1);
    assert_int_equal(stat(found.gl_pathv[0], &status), 0);
    globfree(&found);
    return status.st_ino;
}

static void the_cache_never_changes_a_plan(void **state)
{
    (void)state;
    workshop_run("rm -rf weft && touch weft"); // no folder can be made
    WEFT_SCOPED(buffer_fini) struct buffer fresh = plan_libc(7);
    workshop_run("rm weft");
    free(plan_libc(500).items);
    ino_t inode = cached_inode("weft/plan-*");
    expect_plan(&fresh, 7);
    assert_int_equal(cached_inode("weft/plan-*"), inode);

    static const char *const damage[] = {
        "printf damage | dd bs=1 seek=9000 conv=notrunc of=$(echo weft/plan-*) status=none",
        "printf damage | dd bs=1 seek=26 conv=notrunc of=$(echo weft/plan-*) status=none",
        "truncate -s -1 weft/plan-*", "truncate -s 0 weft/plan-*", "chmod o+w weft/plan-*"};
    for (size_t i = 0; i < COUNT_OF(damage); i++) {
        inode = cached_inode("weft/plan-*");
        workshop_run("%s", damage[i]);
        expect_plan(&fresh, 7);
        assert_int_not_equal(cached_inode("weft/plan-*"), inode);
    }
}

static struct buffer describe_libc(void)
{
    struct binary *binary = open_loaded("libc.so.6");
    const struct layout *layout = layout_get(binary, true);
    struct buffer out = {0};
    VECTOR_EACH (region, &layout->regions) {
        uint64_t facts[] = {region->address, region->end, region->function, region->fde};
        buffer_append(&out, facts, sizeof facts);
    }
    VECTOR_EACH (function, &layout->functions) {
        const char *symbol = function->symbol ? function->symbol : "(none)";
        buffer_append(&out, symbol, strlen(symbol) + 1);
    }
    VECTOR_EACH (fde, &layout->unwind.fdes)
        buffer_append(&out, fde->program, fde->program_size);
    buffer_varint(&out, layout->bytes_with_fde);
    binary_free(binary);
    return out;
}

static void expect_layout(const struct buffer *expected)
{
    WEFT_SCOPED(buffer_fini) struct buffer found = describe_libc();
    assert_int_equal(found.count, expected->count);
    assert_memory_equal(found.items, expected->items, found.count);
}

static void the_cache_never_changes_a_layout(void **state)
{
    (void)state;
    workshop_run("rm -rf weft");
    WEFT_SCOPED(buffer_fini) struct buffer fresh = describe_libc();
    assert_non_null(memmem(fresh.items, fresh.count, "\0qsort\0", 7));
    ino_t inode = cached_inode("weft/layout-*");
    expect_layout(&fresh);
    assert_int_equal(cached_inode("weft/layout-*"), inode);
    workshop_run("printf damage | dd bs=1 seek=9000 conv=notrunc of=$(echo weft/*) status=none");
    expect_layout(&fresh);
    assert_int_not_equal(cached_inode("weft/layout-*"), inode);
}

static void *plan_libc_once(void *unused)
{
    free(plan_libc(0).items);
    return unused;
}

static void the_cache_drops_its_oldest_plans(void **state)
{
    (void)state;
    workshop_run("rm -rf weft && mkdir weft && cd weft && truncate -s 100M plan-old plan-new other"
                 " && touch -d yesterday plan-old other");
    pthread_t fresh; // a thread's first store always trims
    assert_int_equal(pthread_create(&fresh, NULL, plan_libc_once, NULL), 0);
    pthread_join(fresh, NULL);
    workshop_run("cd weft && test ! -e plan-old && test -e plan-new && test -e other");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_c_library_has_a_slow_path_for_mutexes),
        cmocka_unit_test(the_hooks_fit),
        cmocka_unit_test(the_cache_never_changes_a_plan),
        cmocka_unit_test(the_cache_never_changes_a_layout),
        cmocka_unit_test(the_cache_drops_its_oldest_plans),
    };
    return cmocka_run_group_tests(tests, workshop_open, workshop_close);
}
