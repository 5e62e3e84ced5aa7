#include "track/library.h"
