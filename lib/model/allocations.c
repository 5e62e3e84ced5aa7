#include "model/allocations.h"

#include "base/macros.h"

const char *const mr_track_mode_names[MR_TRACK_MODE_COUNT] = {
    [MR_TRACK_OFF] = "off",
    [MR_TRACK_SUMMARY] = "summary",
    [MR_TRACK_DETAIL] = "detail",
};

uint64_t mr_account_add(uint64_t a, uint64_t b)
{
    const uint64_t sum = MR_MIN(a, MR_ACCOUNT_MAX) + MR_MIN(b, MR_ACCOUNT_MAX);

    return MR_MIN(sum, MR_ACCOUNT_MAX);
}

void mr_account_merge(struct mr_account *sum, const struct mr_account *more)
{
    sum->live = mr_account_add(sum->live, more->live);
    sum->blocks = mr_account_add(sum->blocks, more->blocks);
    sum->allocated = mr_account_add(sum->allocated, more->allocated);
    sum->mapped = mr_account_add(sum->mapped, more->mapped);
    sum->left = mr_account_add(sum->left, more->left);
    sum->left_blocks = mr_account_add(sum->left_blocks, more->left_blocks);
    sum->left_mapped = mr_account_add(sum->left_mapped, more->left_mapped);
}
