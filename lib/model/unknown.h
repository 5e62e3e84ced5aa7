#include "model/warning.h"
