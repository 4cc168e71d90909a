#ifndef DSE_FILTER_H
#define DSE_FILTER_H

#include "pixels.h"

// Filters one band. Inputs point at its first row, and outputs at the first row that it keeps.
{{ 'extern "C" ' if system == "alveo" }}{% include "vitis/signature.j2" %};

#endif
