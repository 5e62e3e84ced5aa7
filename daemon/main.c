#include <getopt.h>
#include <stdio.h>

#include "log.h"

int main(void)
{
    mr_log_open();
    mr_log(MR_LOG_ERROR, "this build has no loop to run");
    return 3;
}
