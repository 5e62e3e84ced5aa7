#pragma once
#include "watch/watch.h"
