#include "proc/process.h"
