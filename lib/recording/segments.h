#include "recording/reader.h"
