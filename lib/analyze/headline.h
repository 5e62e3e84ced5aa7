#include "analyze/compare/runs.h"
