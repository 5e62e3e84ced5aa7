#include "proc/privilege.h"
