#include "model/allocations.h"
