#pragma once

#include "proc/scanner.h"

pid_t mr_list_last_pid(void);
bool mr_list_has(pid_t id);
