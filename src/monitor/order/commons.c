#include "protocol/commons.h"

#include "monitor/order/keeper.h"

void commons_open(struct monitor *monitor)
{
    struct order_commons *commons = order_commons_of(monitor);
    commons->exploration.plan = monitor->options->order.plan;
    commons->spans_hosts = monitor->order->replayer.log.parts.count > 1;
}

void commons_tend(struct monitor *monitor)
{
    struct explore_link *link = monitor->options->order.explore;
    const struct order_commons *commons = order_commons_of(monitor);
    if (!link)
        return;
    link->steps = commons->exploration.steps;
    link->threads = commons->exploration.explorer_limit;
    if (link->must_end)
        order_end_program(monitor);
}
