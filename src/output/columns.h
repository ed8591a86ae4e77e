// Shorthand for lists of columns. Each list sets ROW to its row's type first.
#pragma once

#include "output/schema.h"

// clang-format off
#define AS(type, name, member) {name, COLUMN_##type, offsetof(ROW, member), NULL}
#define IS(type, member) AS(type, #member, member)
#define CHILDREN(member, sheet) {#member, COLUMN_CHILDREN, offsetof(ROW, member), &(sheet)}
#define END {NULL, COLUMN_TEXT, 0, NULL}
// clang-format on
