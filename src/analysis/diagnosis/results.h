// The rows of a diagnosis. docs/diagnosis.md says what each field means, and analysis/results.h how
// a figure that was not measured looks.
#pragma once

#include "analysis/results.h"

struct diagnosis_row {
    const char *source;  // "events", or "totals" if there were none to read
    const char *verdict; // what to say if there is no finding
    const char *caveat;  // why it is not exact
    double from_s, to_s;
    double waiting_s, weft_s; // of kernel threads; the part of that which Weft caused
    double coverage;
    bool exact;
    uint64_t events, early_messages, pairwise_syncs, unneeded_syncs;
};

struct efficiency_row {
    bool present, exact;
    double parallel, load_balance, communication, serialization, transfer;
    // Where there are teams. These multiply: parallel = process * thread.
    double process, process_load_balance, process_communication;
    double thread, parallel_region, serial_region;
    // In the additive model, their losses add up.
    double additive_load_balance, additive_thread, additive_parallel_region, additive_serial_region;
    uint64_t ranks, threads;
    double runtime_s, ideal_s, useful_s, useful_mean_s, useful_max_s;
    double instructions, cycles, ipc, frequency_hz;
};

struct waiting { // what all tables of waits share
    const char *kind, *detail, *model, *call;
    const char *function;
    struct location at; // of the call
    bool of_tasks;      // no kernel thread waited
    double seconds, estimated_s;
};

struct caused_wait_row {
    struct waiting is;
    const char *cause, *cause_call;
    struct location cause_at;
    double direct_s; // the rest came through other threads' waits
};

struct wait_path_row {
    struct waiting is;
    const char *path;
    uint64_t count;
    double longest_s;
};

struct wait_thread_row {
    struct waiting is;
    struct thread_name id;
    uint64_t count;
    double longest_s;
};

struct cause_row {
    const char *function;
    struct location at;
    bool is_weft;
    double seconds, direct_s;
    struct thread_name id; // that caused the most
    double thread_s;
};

struct critical_row {
    const char *function;
    struct location at;
    double seconds, share, imbalance_s;
    double io_s, sleep_s, waiting_s; // parts of it
    bool exact;
};

struct prediction_row {
    const char *change, *subject, *text;
    double percent, baseline_s, predicted_s, gain_s;
};

struct finding_row {
    const char *kind, *function, *text, *evidence, *remedy;
    struct location at;
    double seconds, share;
    // Its worst instance, if it has one.
    uint32_t thread; // an id of the defs, or 0
    struct thread_name id;
    double begin_s, end_s;
};

struct diagnosis_tables { // each with its largest row first
    bool present;
    struct diagnosis_row summary;
    struct efficiency_row efficiency;
    VECTOR(struct finding_row) findings;
    VECTOR(struct caused_wait_row) waits;
    VECTOR(struct wait_path_row) wait_paths;
    VECTOR(struct wait_thread_row) wait_threads;
    VECTOR(struct cause_row) causes;
    VECTOR(struct critical_row) critical_path;
    VECTOR(struct prediction_row) predictions; // in the order asked for
};

void diagnosis_tables_fini(struct diagnosis_tables *tables);
