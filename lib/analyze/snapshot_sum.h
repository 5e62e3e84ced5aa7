#pragma once

#include "sample/snapshot.h"
