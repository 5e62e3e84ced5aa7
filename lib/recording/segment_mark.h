#include "recording/format.h"
