#include "disclaim/plan.h"
