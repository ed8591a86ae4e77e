#include "monitor/memory/topology.h"

#include "monitor/machine.h"

#include <ctype.h>
#include <stdio.h>

#define NODE_FOLDER "/sys/devices/system/node"
#define BLANKS " \t\r\n"

static bool take_number(const char **at, unsigned long *out)
{
    *at += strspn(*at, BLANKS);
    if (!isdigit((unsigned char)**at))
        return false;
    char *end;
    *out = strtoul(*at, &end, 10);
    *at = end + strspn(end, BLANKS);
    return *out < TOPOLOGY_MOST_CPUS;
}

// Gives the members of a list such as "0-3,8" to the node, and stops after it.
static bool take_list(const char **at, unsigned node, struct topology *topology)
{
    for (;; ++*at) {
        unsigned long first, last;
        if (!take_number(at, &first))
            return false;
        last = first;
        if (**at == '-' && (++*at, !take_number(at, &last) || last < first))
            return false;
        vector_extend(&topology->nodes, last + 1);
        for (; first <= last; first++) {
            if (topology->nodes.items[first])
                return false;
            topology->nodes.items[first] = (uint16_t)(node + 1);
        }
        if (**at != ',') {
            topology->node_count++;
            return true;
        }
    }
}

void topology_read(struct topology *out)
{
    *out = (struct topology){0};
    struct topology online = {0};
    char line[4096], path[64];
    machine_read_line(NODE_FOLDER "/online", line, sizeof line);
    take_list(&(const char *){line}, 0, &online);
    for (unsigned node = 0; node < online.nodes.count && node < TOPOLOGY_MOST_NODES; node++) {
        snprintf(path, sizeof path, NODE_FOLDER "/node%u/cpulist", node);
        machine_read_line(path, line, sizeof line);
        take_list(&(const char *){line}, node, out);
    }
    vector_fini(&online.nodes);
}

bool topology_parse(const char *text, struct topology *out, struct weft_error *err)
{
    *out = (struct topology){.is_made_up = true};
    for (const char *at = text;
         out->node_count < TOPOLOGY_MOST_NODES && take_list(&at, out->node_count, out); at++) {
        if (!*at)
            return true;
        if (*at != ';')
            break;
    }
    vector_fini(&out->nodes);
    *out = (struct topology){0};
    return weft_fail(err, WEFT_ERR_USAGE,
                     TOPOLOGY_VARIABLE " must list the CPUs of each node, each CPU once and below "
                                       "%d, as in '0-3,8;4-7'",
                     TOPOLOGY_MOST_CPUS);
}
