#include "proc/maps/smaps.h"
