#include "output/summary.h"
