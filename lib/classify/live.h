#include "classify/classify.h"
