// Reads an OTF2 archive, named by its anchor file or by the folder that holds one.
#pragma once

#include "import/importer.h"

extern const struct importer otf2_importer;
