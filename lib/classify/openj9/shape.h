/* What can be told of an OpenJ9 without reading it. */
#pragma once

#include "classify/classifier.h"

/* The pid in the name of a file that the VM made to disclaim memory to; 0 for another mapping. */
pid_t mr_j9_disclaim_file_pid(const struct mr_mapping *mapping);
