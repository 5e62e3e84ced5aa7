/* Turns settled claims into figures. Private to the driver. */
#pragma once

#include "classify/classifier.h"

/* Fills the ranges and the sums of the scene's layout, which must have none. 0 or -ENOMEM. */
int mr_count_scene(struct mr_scene *scene);
