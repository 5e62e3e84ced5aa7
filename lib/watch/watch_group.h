#pragma once
#include "watch/watch.h"
#define MR_WATCH_GROUP_BEAT MR_GROUP_PERIOD
