#include "output/commands.h"
