// The monitor's time for an event: a made-up thread's calls go to the totals and the encoder.
#include "monitor/calibration.h"

#include "format/encoder.h"
#include "monitor/clock.h"
#include "totals/totals.h"

#define FUNCTIONS 8
#define EVENTS 256
// Reading a ring that another CPU has written, compressing and storing cannot be tried so quickly.
// They take about as long again.
#define UNTRIED_FACTOR 2

static void make_calls(struct event events[EVENTS], uint64_t *time)
{
    for (uint32_t i = 0; i < EVENTS; i += 4) {
        events[i] = (struct event){ *time += 20, EVENT_ENTER, 1 + i / 4 % FUNCTIONS};
        events[i + 1] = (struct event){ *time += 20, EVENT_ENTER, 1 + i / 4 % 2};
        events[i + 2] = (struct event){ *time += 20 + i % 64, EVENT_LEAVE, 0};
        events[i + 3] = (struct event){ *time += 20, EVENT_LEAVE, 0};
    }
}

double calibrate_monitor_cycles(void)
{
    WEFT_SCOPED(defs_fini) struct defs defs;
    defs_init(&defs);
    uint32_t process = defs_add(&defs, DEFS_PROCESS, &(struct def_process){0});
    uint32_t thread = defs_add(&defs, DEFS_THREAD, &(struct def_thread){.process = process});
    for (int i = 0; i < FUNCTIONS; i++)
        defs_add(&defs, DEFS_REGION, &(struct def_region){.role = ROLE_FUNCTION});
    struct totals *totals = totals_new(&defs);
    struct encoder *encoder = encoder_new(thread);
    WEFT_SCOPED(packer_fini) struct packer packer = {0};

    // The first round only begins the thread.
    struct event events[EVENTS] = {{.kind = EVENT_THREAD_BEGIN}};
    struct event_batch batch = {thread, 1, events, (const uint64_t[RECORD_MAX_FIELDS]){0}};
    double rounds[2 * CALIBRATION_ROUNDS];
    uint64_t time = 0;
    for (size_t i = 0; i < COUNT_OF(rounds); i++) {
        uint64_t began = clock_cycles();
        totals_add_events(totals, &batch);
        encoder_add(encoder, &packer, &batch, 0);
        rounds[i] = (double)(clock_cycles() - began) / EVENTS;
        make_calls(events, &time);
        batch.count = EVENTS;
    }
    encoder_free(encoder);
    totals_free(totals);
    return UNTRIED_FACTOR * calibration_median(rounds + CALIBRATION_ROUNDS, CALIBRATION_ROUNDS);
}
