#include "model/metric.h"
