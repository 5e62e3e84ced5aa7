/* What both programs do to their own process. None of it can fail in a way that matters. */
#pragma once

/* Else the next file that we open would take a closed stream's place, and get its text. */
void mr_startup_hold_standard_streams(void);

/* A write to a closed pipe, or past the file size limit, is then an error. Children inherit it. */
void mr_startup_ignore_write_signals(void);

/* Each watched process takes a few descriptors. Children inherit it. */
void mr_startup_raise_descriptor_limit(void);
