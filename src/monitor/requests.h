// Answers the agents' requests (protocol/channel.h).
#pragma once

#include "monitor/state.h"

// Returns whether there were any.
bool requests_serve(struct monitor *monitor);
// Frees the channels of processes that died before they could say hello.
void requests_free_abandoned(struct monitor *monitor);
// Takes the catalogue from the agent's file, for plans that are made before any agent can show it.
void requests_read_catalog(struct monitor *monitor);
