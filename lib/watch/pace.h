#pragma once
#include "sample/pace.h"
