// PHP's fibers. PHP has its own copy of two of Boost.Context's functions, or else uses ucontext.
// A fiber's handle is its zend_fiber_context.
#include "agent/system.h"
#include "agent/tasks.h"

RUNTIME(php, .marker = "zend_fiber_init_context");

static TASK_API(api_start, "zend_fiber_init_context", TASK_LIFE);
static TASK_API(api_switch, "zend_fiber_switch_context", TASK_SWITCH);

IMPORT(php, const char *, get_zend_version, (void));
static void *const *fiber_class;
HOOK_ROW(php, zend_ce_fiber, NULL, (void **)&fiber_class, .kind = HOOK_IMPORT);

// Offsets, from the headers of each release. Within one, PHP keeps them for its extensions' sake.
static const struct layout {
    char version[20];
    uint16_t function; // fci_cache.function_handler, from a zend_fiber's context
    uint16_t file;     // in a zend_op_array; the first line follows
} layouts[] = {
    {"Zend Engine v4.2.", 0xb8, 0x98}, // PHP 8.2
};

struct php_string {
    uint64_t counts, hash, length;
    char text[];
};

struct php_class {
    char type;
    const struct php_string *name;
};

struct php_function {
    uint8_t type;
    uint32_t flags;
    const struct php_string *name;
    const struct php_class *scope;
};

struct php_place {
    const struct php_string *file;
    uint32_t line;
};

#define USER_FUNCTION 2
#define ACC_CLOSURE (1u << 22)
#define ACC_FAKE_CLOSURE (1u << 23) // it stands for a function that has a name

struct name {
    size_t length;
    char text[256];
};

static void name_add(struct name *name, const char *text)
{
    while (*text && name->length < sizeof name->text)
        name->text[name->length++] = *text++;
}

static void name_add_place(struct name *name, const struct php_place *place)
{
    const char *file = place->file->text;
    for (const char *at = file; *at; at++)
        file = *at == '/' ? at + 1 : file;
    char digits[12] = "", *first = &digits[sizeof digits - 1];
    for (uint32_t line = place->line; line; line /= 10)
        *--first = (char)('0' + line % 10);
    name_add(name, file);
    name_add(name, ":");
    name_add(name, first);
}

// `Class::method`, `function` or `{closure:file.php:12}`.
static uint32_t name_function(const struct layout *layout, const struct php_function *function)
{
    struct name name = {0};
    if (function->type == USER_FUNCTION &&
        (function->flags & (ACC_CLOSURE | ACC_FAKE_CLOSURE)) == ACC_CLOSURE) {
        name_add(&name, "{closure:");
        name_add_place(&name, (const void *)((const char *)function + layout->file));
        name_add(&name, "}");
    } else {
        if (function->scope) {
            name_add(&name, function->scope->name->text);
            name_add(&name, "::");
        }
        name_add(&name, function->name->text);
    }
    return text_intern(name.text, name.length);
}

// An extension may make contexts of its own kind, which lie in no zend_fiber.
static uint32_t name_fiber(const char *context, const void *kind)
{
    if (!fiber_class || kind != *fiber_class)
        return 0;
    const char *version = real_get_zend_version ? real_get_zend_version() : NULL;
    for (size_t i = 0; version && i < sizeof layouts / sizeof *layouts; i++) {
        if (!text_after(version, layouts[i].version))
            continue;
        // A method that only __call provides is not looked up until it is called.
        const struct php_function *function = *(const void *const *)(context + layouts[i].function);
        if (function && function->name)
            return name_function(&layouts[i], function);
    }
    return text_intern("Fiber", strlen("Fiber"));
}

// What it returns for success differs between releases; after a failure there is nothing to adopt.
GROUP_WRAPPER(GROUP_TASK_LIFE, php, long, zend_fiber_init_context,
              (const char *context, const void *kind, uintptr_t entry, size_t stack_bytes))
{
    long result = real_zend_fiber_init_context(context, kind, entry, stack_bytes);
    task_create(TASK_STEP(api_start),
                &(struct task_plan){.handle = (uintptr_t)context,
                                    .entry = entry,
                                    .name = name_fiber(context, kind),
                                    .traits = TASK_ADOPTED | TASK_NAME_IS_ENTRY});
    return result;
}

// Whichever fiber runs next calls this at once.
GROUP_WRAPPER(GROUP_TASK_LIFE, php, void, zend_fiber_destroy_context, (uintptr_t context))
{
    task_step(TASK_STEP(api_start), TASK_OP_END, context);
    real_zend_fiber_destroy_context(context);
}

GROUP_WRAPPER(GROUP_TASK_LIFE, php, void *, make_fcontext,
              (uintptr_t top, size_t size, uintptr_t entry))
{
    task_create(TASK_CALL(api_start),
                &(struct task_plan){.low = top - size, .high = top, .entry = entry});
    return real_make_fcontext(top, size, entry);
}

struct transfer {
    void *context, *data;
};

GROUP_WRAPPER(GROUP_TASK_SWITCH, php, struct transfer, jump_fcontext, (uintptr_t to, void *data))
{
    task_switch(TASK_CALL(api_switch), TASK_OP_SWITCH, to, CALL_FRAME());
    return real_jump_fcontext(to, data);
}
