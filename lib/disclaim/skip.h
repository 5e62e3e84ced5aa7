#include "disclaim/conditions.h"
