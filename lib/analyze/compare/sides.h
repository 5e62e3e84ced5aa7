#include "analyze/compare/compare.h"
