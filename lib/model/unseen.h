#include "model/gauge.h"
