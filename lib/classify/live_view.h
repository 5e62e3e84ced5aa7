/* Old names, until their last user has moved to mr_live_classify(). */
#include "classify/classify.h"

#define mr_view mr_target_access
#define mr_live_view mr_live_target
#define mr_live_view_new mr_live_target_new
#define mr_live_view_freep mr_live_target_freep
#define mr_live_view_begin mr_live_target_begin
#define mr_live_view_get mr_live_target_access
#define mr_live_view_end mr_live_target_end
