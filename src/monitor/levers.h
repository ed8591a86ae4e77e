// A lever switches one patched function of one process (binary/controls.h).
//
// Changes of more than a byte are orders to the agent, which takes them when a thread next comes
// by. Once a hot function is restored none may, so the monitor swings gates itself, from outside.
#pragma once

#include "monitor/landings.h"
#include "protocol/order.h"

struct module;
struct process;

enum lever_gate {
    GATE_NOT_YET,
    GATE_TRUE,  // closed, the function costs nothing
    GATE_SHUNT, // closed, it still jumps out and back
    GATE_LOST,  // restored, with no way back
    GATE_NEVER, // its calls will always be seen
};

struct lever {
    uint32_t slot, loaded_at_step, request;
    uint32_t pending; // orders
    uint32_t counter;
    uint64_t cell, tap;
    struct poke retrace, restore, shunt;
    struct gate gate;
    enum lever_gate kind;
    bool stuck;                    // it could not be led to its cell
    bool gone;                     // with its module
    bool traces;                   // the cell passes its calls on
    bool landed;                   // the landing has been written
    bool is_dear;                  // see struct controls
    bool is_lent;                  // a tap of no probe's, which is closed unless its owner opens it
    bool is_listed;                // as unset
    enum fork_way way, wanted_way; // a wrapper's; else 0
    bool wants_open;
    bool is_set; // the gate is known to be as wanted
};

struct logged_order {
    struct order order;
    uint32_t lever, sequence;
};

struct levers {
    VECTOR(struct lever) all;
    struct landings landings;
    int memory_fd;          // not above 0 if the process's code cannot be written from outside
    bool has_news;          // its probes must look at their levers, though no order was answered
    VECTOR(uint32_t) unset; // the levers whose gates may not be as wanted

    // Orders are numbered from the start of the process. A forked child may need recent ones.
    VECTOR(struct logged_order) log, staged_pokes;
    uint32_t log_first, given, settled;
};

// Where its landing leads.
static inline uint64_t lever_target(const struct lever *lever)
{
    return lever->tap ? lever->tap : lever->cell;
}

// Returns the new lever's index.
uint32_t lever_add(struct process *process, const struct module *module, uint32_t request);

// Adds a lever with a closed tap for a function that no plan has patched. False if it can have
// none.
bool lever_add_tap(struct process *process, const struct module *module, size_t function,
                   uint32_t counter, uint32_t *index);

// Each of these takes effect after levers_commit().
void lever_count(struct process *process, uint32_t index, uint32_t counter);
void lever_trace(struct process *process, uint32_t index);
// Stops the calls from being seen, and readies a gate if it has none. Without a true one,
// `may_shunt` prefers a lasting cost to losing the function for good.
void lever_take_out(struct process *process, uint32_t index, uint32_t counter, bool may_shunt);
void lever_swing(struct process *process, uint32_t index, bool open);
// Chooses where a wrapper's calls go while its gate is open.
void lever_steer(struct process *process, uint32_t index, enum fork_way way);

// Passes orders on and swings gates. False if some gate has to wait for another call.
bool levers_commit(struct process *process);
// Reads the agent's answers. True if there were any.
bool levers_settle(struct process *process);

static inline bool levers_are_waiting(const struct levers *levers)
{
    return levers->log_first + levers->log.count != levers->settled;
}

// Only while the agent waits for an answer is it certain which program the pid stands for.
void levers_open_memory(struct process *process);
void levers_forget_module(struct process *process, const struct module *module);
// The child's modules are known, and the parent had carried out `orders_done` when it forked.
void levers_inherit(struct process *child, const struct process *parent, uint32_t orders_done);
void levers_fini(struct levers *levers);
