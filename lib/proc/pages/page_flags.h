#include "proc/pages/pagemap.h"
