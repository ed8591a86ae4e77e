// Functions, names, lines and variables of programs built here, whose source gives the answers.
#include "base/memory.h"
#include "binary/names.h"
#include "binary/workshop.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char c_source[] =
    "#include <pthread.h>\n"
    "#include <stdlib.h>\n"
    "pthread_mutex_t plain, locks[5], grid[2][3];\n"
    "struct { long size; struct { int n; pthread_mutex_t lock; } ends[2]; } queue;\n"
    "__attribute__((cold, noinline)) void warn(int n) { srand(n); }\n"
    "__attribute__((noinline)) int checked(int n)\n" // line 6
    "{\n"
    "    int got = rand();\n"
    "    if (got == n) { warn(n); warn(got); abort(); }\n"
    "    return got + rand();\n"
    "}\n"
    "extern int __checked_too(int) __attribute__((alias(\"checked\")));\n"
    "static __attribute__((noinline)) int hidden(int n, int k) { return rand() * n + k; }\n"
    "int main(int argc, char **argv) { return checked(argc) + hidden(argc, 4) + !argv; }\n";

static struct binary *build_c(const char *command)
{
    workshop_write("c.c", c_source);
    workshop_run("%s", command);
    return workshop_binary("c");
}

static struct function function_named(struct binary *binary, const char *name)
{
    const struct function *functions;
    binary_functions(binary, &functions);
    ptrdiff_t index = workshop_find(binary, name);
    if (index < 0)
        fail_msg("no function is called %s", name);
    return functions[index];
}

static void expect_line(struct source_line line, const char *file, unsigned number)
{
    assert_int_equal(*line.file, '/');
    assert_string_equal(strrchr(line.file, '/') + 1, file);
    assert_int_equal(line.line, number);
}

static void expect_variable(struct binary *binary, const char *symbol, uint64_t offset,
                            const char *expected)
{
    char name[BINARY_NAME_MAX];
    assert_true(
        binary_variable_name(binary, binary_find_symbol(binary, symbol) + offset, true, name));
    assert_string_equal(name, expected);
}

static void check_c_program(const char *command)
{
    struct binary *binary = build_c(command);
    struct function checked = function_named(binary, "checked");
    ptrdiff_t index = workshop_find(binary, "checked");
    assert_int_equal(binary_find_symbol(binary, "checked"), checked.address);
    assert_int_equal(binary_find_symbol(binary, "rand"), 0); // only imported
    assert_int_equal(binary_function_at(binary, checked.address + checked.size - 1), index);
    assert_int_equal(binary_function_at(binary, 0), -1);
    function_named(binary, "hidden");
    expect_line(binary_function_line(binary, (size_t)index), "c.c", 6);
    expect_line(binary_line_at(binary, function_named(binary, "main").address), "c.c", 14);
    expect_variable(binary, "plain", 0, "plain");
    expect_variable(binary, "plain", 4, "plain+0x4");
    expect_variable(binary, "locks", 3 * 40, "locks[3]");
    expect_variable(binary, "grid", 5 * 40, "grid[1][2]");
    expect_variable(binary, "queue", 8 + 48 + 8, "queue.ends[1].lock");
    assert_true(binary_info(binary)->dynamic);
    assert_string_equal(binary_info(binary)->needed[0], "libc.so.6");
    assert_false(binary_lacks_unwind_tables(binary));
    binary_free(binary);
}

static void c_from_gcc(void **state)
{
    (void)state;
    check_c_program("gcc -O2 -g c.c -o c");
    check_c_program("gcc -O0 -gdwarf-4 -gz -no-pie -fno-pie c.c -o c");
    check_c_program("gcc -O3 -g -gsplit-dwarf c.c -o c");
}

static void c_from_clang(void **state)
{
    (void)state;
    workshop_need("clang");
    check_c_program("clang -O2 -g c.c -o c");
}

static void stripping_loses_only_names(void **state)
{
    (void)state;
    struct binary *full = build_c("gcc -O2 c.c -o c && strip c -o bare");
    // Without a section table too, as some packers leave it.
    workshop_run(
        "cp bare barer && head -c 8 /dev/zero | dd of=barer bs=1 seek=40 conv=notrunc status=none");
    uint64_t cold = binary_find_symbol(full, "checked.cold");
    struct function checked = function_named(full, "checked");
    assert_int_not_equal(cold, 0);
    assert_int_equal(binary_function_at(full, cold), workshop_find(full, "checked"));
    expect_variable(full, "queue", 0x28, "queue+0x28");

    static const char *const paths[] = {"bare", "barer"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct binary *bare = workshop_binary(paths[i]);
        char name[64];
        snprintf(name, sizeof name, "%s+0x%lx", paths[i], checked.address);
        assert_int_equal(function_named(bare, name).size, checked.size);
        assert_int_equal(binary_function_at(bare, cold), workshop_find(bare, name));
        assert_string_equal(binary_line_at(bare, checked.address).file, "");
        assert_false(binary_sources(bare).symbols);
        binary_free(bare);
    }
    binary_free(full);
}

static void a_file_that_is_overwritten_keeps_its_names(void **state)
{
    (void)state;
    struct binary *binary = build_c("gcc -O2 -g c.c -o c");
    const struct function *functions;
    assert_true(binary_functions(binary, &functions) > 0);
    workshop_write("c", "");
    expect_line(binary_function_line(binary, workshop_find(binary, "checked")), "c.c", 6);
    expect_variable(binary, "locks", 40, "locks[1]");
    binary_free(binary);
}

// Each part is in the entry state at its first byte, so only its place and its code give it away.
static void stripped_cold_parts_are_not_functions(void **state)
{
    (void)state;
    static const char *const shapes[][2] = {
        {"jz 1f", "xor %eax,%eax; ret"},
        {"jmp 1f", "ud2"},
        {"nop", "nop; .cfi_def_cfa_offset 16; pop %rax; ret"},
    };
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        WEFT_SCOPED(memory_drop)
        char *source =
            memory_printf(".text; .cfi_startproc; %s; ret; .cfi_endproc\n"
                          ".section .text.unlikely,\"ax\"; 1: .cfi_startproc; %s; .cfi_endproc\n"
                          ".section .note.GNU-stack,\"\"\n",
                          shapes[i][0], shapes[i][1]);
        workshop_write("cold.s", source);
        workshop_run("gcc -shared -nostdlib -s cold.s -o cold.so");
        struct binary *binary = workshop_binary("cold.so");
        const struct function *functions;
        assert_int_equal(binary_functions(binary, &functions), 1);
        assert_int_equal(binary_function_at(binary, binary_info(binary)->code_start), 0);
        binary_free(binary);
    }
}

static bool knows_hidden(void)
{
    struct binary *binary = workshop_binary("c");
    ptrdiff_t index = workshop_find(binary, "hidden");
    if (index >= 0)
        expect_line(binary_function_line(binary, (size_t)index), "c.c", 13);
    assert_int_equal(*binary_sources(binary).debug_file != 0, index >= 0);
    binary_free(binary);
    return index >= 0;
}

static void a_debug_link_is_followed_unless_stale(void **state)
{
    (void)state;
    workshop_write("c.c", c_source);
    static const char *const build_ids[] = {"sha1", "none"};
    for (size_t i = 0; i < COUNT_OF(build_ids); i++) {
        workshop_run("gcc -O2 -g -Wl,--build-id=%s c.c -o c && objcopy --only-keep-debug c c.dbg &&"
                     "strip c && objcopy --add-gnu-debuglink=c.dbg c",
                     build_ids[i]);
        assert_true(knows_hidden());
        workshop_run("mkdir -p .debug && mv c.dbg .debug");
        assert_true(knows_hidden());
        workshop_run("gcc -O1 -g -Wl,--build-id=%s c.c -o .debug/c.dbg", build_ids[i]);
        assert_false(knows_hidden());
    }
}

static void a_debug_file_is_found_by_build_id(void **state)
{
    (void)state;
    workshop_write("c.c", c_source);
    workshop_run("gcc -O2 -g -Wl,--build-id=0x12345678 c.c -o c && mkdir -p store/.build-id/12 &&"
                 "objcopy --only-keep-debug c store/.build-id/12/345678.debug && strip c");
    assert_false(knows_hidden());
    setenv("WEFT_DEBUG_DIR", "store", 1);
    assert_true(knows_hidden());
    unsetenv("WEFT_DEBUG_DIR");
}

static void debuginfod_is_asked_once_the_user_names_a_server(void **state)
{
    (void)state;
    if (!dlopen("libdebuginfod.so.1", RTLD_LAZY))
        skip();
    workshop_write("c.c", c_source);
    workshop_run("gcc -O2 -g -Wl,--build-id=0xabcdef01 c.c -o c && mkdir -p buildid/abcdef01 &&"
                 "objcopy --only-keep-debug c buildid/abcdef01/debuginfo && strip c");
    assert_false(knows_hidden());
    WEFT_SCOPED(memory_drop) char *here = realpath(".", NULL);
    WEFT_SCOPED(memory_drop) char *server = memory_printf("file://%s", here);
    setenv("DEBUGINFOD_CACHE_PATH", "fetched", 1);
    setenv("DEBUGINFOD_URLS", server, 1);
    bool known = knows_hidden();
    unsetenv("DEBUGINFOD_URLS");
    assert_true(known);
}

static void a_library_exports_its_default_versions(void **state)
{
    (void)state;
    workshop_write("v.c", "int old(void) { return 1; } int new(void) { return 2; }\n"
                          "__asm__(\".symver old,api@V1; .symver new,api@@V2\");\n"
                          "static void *pick(void) { return old; }\n"
                          "int chosen(void) __attribute__((ifunc(\"pick\")));\n");
    workshop_write("v.map", "V1 {}; V2 {};");
    static const char *const styles[] = {"gnu", "sysv"};
    for (size_t i = 0; i < COUNT_OF(styles); i++) {
        workshop_run("gcc -shared -fPIC -s v.c -o v.so "
                     "-Wl,--version-script=v.map,-soname,libv.so.2,--hash-style=%s",
                     styles[i]);
        struct binary *binary = workshop_binary("v.so");
        assert_string_equal(binary_info(binary)->name, "libv.so.2");
        assert_int_not_equal(binary_find_symbol(binary, "api"), 0);
        assert_int_equal(binary_find_symbol(binary, "api"), binary_find_symbol(binary, "new"));
        assert_int_equal(binary_find_symbol(binary, "chosen"), 0);
        assert_int_equal(binary_find_symbol(binary, "absent"), 0);
        binary_free(binary);
    }
}

static void code_without_unwind_tables_is_recognised(void **state)
{
    (void)state;
    struct binary *binary = build_c("gcc -O2 -fno-asynchronous-unwind-tables c.c -o c");
    function_named(binary, "checked");
    assert_true(binary_lacks_unwind_tables(binary));
    binary_free(binary);
}

static void check_cxx_program(const char *compiler)
{
    workshop_need(compiler);
    workshop_write("x.cc",
                   "#include <array>\n#include <mutex>\n#include <string>\n"
                   "namespace app { std::array<std::mutex, 4> locks;\n"
                   "template <class T> __attribute__((noinline)) T twice(T x) { return x + x; }\n"
                   "std::string label(int) { return {}; }\n"
                   "void take() {\n"
                   "    locks[1].lock();\n" // line 8
                   "}}\n"
                   "int main(int argc, char **) { return app::twice(argc); }\n");
    workshop_run("%s -O2 -g x.cc -o x", compiler);
    struct binary *binary = workshop_binary("x");
    function_named(binary, "app::twice<int>");
    function_named(binary, "app::label");
    struct function take = function_named(binary, "app::take");
    size_t on_the_call = 0;
    for (uint64_t at = take.address; at < take.address + take.size; at++) {
        struct source_line line = binary_line_at(binary, at);
        assert_string_equal(strrchr(line.file, '/'), "/x.cc");
        on_the_call += line.line == 8;
    }
    assert_true(on_the_call >= 10);
    expect_variable(binary, "_ZN3app5locksE", 80, "app::locks[2]");
    binary_free(binary);
}

static void cxx_from_gcc(void **state)
{
    (void)state;
    check_cxx_program("g++");
}

static void cxx_from_clang(void **state)
{
    (void)state;
    check_cxx_program("clang++");
}

static void expect_enclosing(struct binary *binary, const char *body, const char *expected)
{
    char name[BINARY_NAME_MAX];
    function_named(binary, body);
    assert_true(binary_enclosing_name(binary, (size_t)workshop_find(binary, body), name));
    assert_string_equal(name, expected);
}

static void fortran(void **state)
{
    (void)state;
    workshop_need("gfortran");
    workshop_write("f.f90", "module solver\ninteger(8) :: table(2,3)\ncontains\n"
                            "subroutine step\n"
                            "!$omp parallel\n" // line 5
                            "print *, 1\n!$omp end parallel\nend subroutine\nend module\n"
                            "subroutine legacy\nend subroutine\n"
                            "program waves\nuse solver\ncall step\ncall inner\n"
                            "!$omp parallel\ncall legacy\n!$omp end parallel\n"
                            "contains\nsubroutine inner\nend subroutine\nend program\n");
    for (int debug = 0; debug <= 1; debug++) {
        workshop_run("gfortran -fopenmp %s f.f90 -o f", debug ? "-g" : "");
        struct binary *binary = workshop_binary("f");
        function_named(binary, "solver::step");
        function_named(binary, "legacy");
        function_named(binary, "inner");
        function_named(binary, debug ? "waves" : "MAIN__");
        expect_enclosing(binary, "solver::step._omp_fn.0", "solver::step");
        expect_enclosing(binary, debug ? "waves._omp_fn.0" : "MAIN__._omp_fn.0",
                         debug ? "waves" : "MAIN__");
        expect_variable(binary, "__solver_MOD_table", 24,
                        debug ? "solver::table(2,2)" : "solver::table+0x18");
        if (debug)
            expect_line(
                binary_function_line(binary, workshop_find(binary, "solver::step._omp_fn.0")),
                "f.f90", 5);
        binary_free(binary);
    }
}

static void rust(void **state)
{
    (void)state;
    workshop_need("rustc");
    workshop_write("shop.rs", "pub struct Cart(u32);\n"
                              "impl Cart { pub fn total(&self) -> u32 { self.0 } }\n"
                              "fn main() { std::process::exit(Cart(0).total() as i32) }\n");
    workshop_run("rustc -g -C prefer-dynamic -C symbol-mangling-version=v0 shop.rs");
    struct binary *binary = workshop_binary("shop");
    expect_line(binary_line_at(binary, function_named(binary, "shop::main").address), "shop.rs", 3);
    expect_line(binary_function_line(binary, workshop_find(binary, "<shop::Cart>::total")),
                "shop.rs", 2);
    binary_free(binary);
}

static void symbols_become_the_names_that_were_written(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"foo.constprop.0.isra.0", "foo"},
        {"foo.lto_priv.12", "foo"},
        {"foo.llvm.1234567890", "foo"},
        {"foo.part.0", "foo.part.0"},
        {"foo.part.1.constprop.0", "foo.part.1"},
        {"main._omp_fn.3", "main._omp_fn.3"},
        {".omp_outlined..4", ".omp_outlined..4"},
        {"memcpy@@GLIBC_2.14", "memcpy"},
        {"_ZN2ns3Box4sizeEv.isra.0", "ns::Box::size"},
        {"_ZNK2ns3BoxclEi._omp_fn.0", "ns::Box::operator()._omp_fn.0"},
        {"_ZN3BoxD2Ev", "Box::~Box"},
        {"_ZN3BoxD0Ev", "Box::~Box [deleting]"},
        {"_ZN4shop4main17h0123456789abcdefE.llvm.77", "shop::main"},
        {"_ZN44_$LT$shop..Cart$u20$as$u20$core..ops..Fn$GT$4call17h0123456789abcdefE",
         "<shop::Cart as core::ops::Fn>::call"},
        {"_RNvCs1234_4shop4main", "shop::main"},
        {"_Znonsense", "_Znonsense"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char name[BINARY_NAME_MAX];
        name_from_symbol(cases[i][0], name);
        assert_string_equal(name, cases[i][1]);
    }
}

static void expect_error(const char *command, const char *text)
{
    struct binary *binary;
    struct weft_error err;
    workshop_run("%s", command);
    assert_false(binary_open(open("bad", O_RDONLY), "bad", &binary, &err));
    assert_int_equal(err.code, WEFT_ERR_CORRUPT);
    assert_non_null(strstr(err.text, text));
}

static void bad_files_say_what_is_wrong(void **state)
{
    (void)state;
    binary_free(build_c("gcc c.c -o c"));
    expect_error(": > bad", "not an ELF file");
    expect_error("cp c.c bad", "not an ELF file");
    expect_error("head -c 100 c > bad", "program headers");
    expect_error("head -c 5000 c > bad", "cut off");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(c_from_gcc),
        cmocka_unit_test(c_from_clang),
        cmocka_unit_test(stripping_loses_only_names),
        cmocka_unit_test(a_file_that_is_overwritten_keeps_its_names),
        cmocka_unit_test(stripped_cold_parts_are_not_functions),
        cmocka_unit_test(a_debug_link_is_followed_unless_stale),
        cmocka_unit_test(a_debug_file_is_found_by_build_id),
        cmocka_unit_test(debuginfod_is_asked_once_the_user_names_a_server),
        cmocka_unit_test(a_library_exports_its_default_versions),
        cmocka_unit_test(code_without_unwind_tables_is_recognised),
        cmocka_unit_test(cxx_from_gcc),
        cmocka_unit_test(cxx_from_clang),
        cmocka_unit_test(fortran),
        cmocka_unit_test(rust),
        cmocka_unit_test(symbols_become_the_names_that_were_written),
        cmocka_unit_test(bad_files_say_what_is_wrong),
    };
    return cmocka_run_group_tests(tests, workshop_open, workshop_close);
}
