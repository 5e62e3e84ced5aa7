#pragma once
#include "base/worker.h"
