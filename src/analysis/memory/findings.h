// The memory monitor's share in a diagnosis.
#pragma once

struct report;

// Adds the sharing that costs time to the findings.
void memory_add_findings(struct report *report);
