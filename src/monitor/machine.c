#include "monitor/machine.h"

#include <cpuid.h>
#include <fcntl.h>
#include <unistd.h>

void machine_read_line(const char *path, char *line, size_t size)
{
    WEFT_SCOPED(descriptor_drop) int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, line, size - 1);
    line[length > 0 ? length : 0] = '\0';
    line[strcspn(line, "\n")] = '\0';
}

void machine_cpu_name(char name[MACHINE_CPU_NAME_BYTES])
{
    static unsigned brand[3][4]; // kept, since a hypervisor traps each question
    for (unsigned i = 0, known = brand[0][0]; !known && i < 3; i++)
        __get_cpuid(0x80000002 + i, &brand[i][0], &brand[i][1], &brand[i][2], &brand[i][3]);
    memcpy(name, brand, sizeof brand);
    name[sizeof brand] = '\0';
}

uint32_t machine_cpu_signature(void)
{
    unsigned signature, b, c, d;
    __cpuid(1, signature, b, c, d);
    return signature;
}

// As a shell would need it typed.
static char *quote_command(char **command)
{
    struct buffer text = {0};
    for (; *command; command++) {
        bool plain = **command && !strpbrk(*command, " \t\n\"'\\$`|&;<>()*?[]{}#~!");
        buffer_append(&text, "'", !plain);
        for (const char *at = *command; *at; at++)
            buffer_append(&text, *at == '\'' ? "'\\''" : at, *at == '\'' ? 4 : 1);
        buffer_append(&text, "'", !plain);
        buffer_append(&text, command[1] ? " " : "", 1);
    }
    return (char *)text.items;
}

void machine_describe(struct monitor *monitor)
{
    struct defs *defs = &monitor->defs;
    struct def_run *run = defs_run(defs);
    WEFT_SCOPED(memory_drop) char *command = quote_command(monitor->options->command);
    char line[PATH_MAX] = "";
    run->command = defs_string(defs, command);
    run->directory = defs_string(defs, getcwd(line, sizeof line) ? line : "");
    run->host = defs_string(defs, gethostname(line, sizeof line - 1) ? "" : line);
    machine_read_line("/proc/sys/kernel/random/boot_id", line, sizeof line);
    run->boot_id = defs_string(defs, line);
    run->weft_version = defs_string(defs, WEFT_VERSION);
    run->budget_ppm = monitor->options->budget_ppm;

    machine_cpu_name(line);
    run->cpu = defs_string(defs, line);

    // The kernel lists the counter only for as long as it finds it steady and equal on all CPUs.
    machine_read_line("/sys/devices/system/clocksource/clocksource0/available_clocksource", line,
                      sizeof line);
    if (*line && !strstr(line, "tsc"))
        monitor_note(
            monitor, NOTE_INFO,
            "the kernel does not trust this CPU's time-stamp counter, so times may be off");
}

void machine_describe_folder(struct monitor *monitor, int pid)
{
    WEFT_SCOPED(memory_drop) char *link = memory_printf("/proc/%d/cwd", pid);
    char folder[PATH_MAX] = "";
    if (readlink(link, folder, sizeof folder - 1) > 0)
        defs_run(&monitor->defs)->directory = defs_string(&monitor->defs, folder);
}
