#include "daemon/metrics/export.h"
