/* The settings that several commands, or a command and the daemon's config, share. */
#pragma once

#include "analyze/report.h"
#include "launch/run.h"
#include "settings/setting.h"

struct mr_settings {
    struct mr_sampling sampling;
    struct mr_action_options actions;
    struct mr_scenario_options scenario;
    bool no_final_gc;
    int64_t duration;
    enum mr_track_mode track_mode;
    bool track_thread;
    uint64_t track_sample;     /* 0 is the tracker's default */
    struct mr_budgets budgets; /* the caller frees `items` */
};

extern const struct mr_setting mr_settings_table[];

/*
 * Call it after the last value. It turns periodic disclaim on or off by what was given, and returns
 * false if some settings tune a disclaim that is off.
 */
bool mr_settings_resolve_actions(struct mr_action_options *actions,
                                 const struct mr_setting_reader *reader);
