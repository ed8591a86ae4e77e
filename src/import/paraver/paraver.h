// Reads Paraver's .prv and .prv.gz files. docs/paraver.md says what becomes of each record.
#pragma once

#include "import/importer.h"

extern const struct importer paraver_importer;
