#include "launch/self.h"
