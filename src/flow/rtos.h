/*
 * Private to the stacks: the tasks of an RTOS. Firmware has no TIDs, and changes stacks within an
 * exception, so a task is known only by where it resumes and returns.
 */
#pragma once

#include "flow/stack_frames.h"

bool rtos_may_run(const struct arrival *at);

/* Parks the running task, which has left its handler, and runs the one that resumes at the site. */
void rtos_switch_task(const struct arrival *at);

/* An undecided task returns from its outermost frame, which may tell which task it is. */
void rtos_return(const struct arrival *at);
