#include "proc/files.h"
