/* The library links none of the recorder's objects, so it compiles this file for itself. */
#include "track/executable.c" /* NOLINT(bugprone-suspicious-include) */
