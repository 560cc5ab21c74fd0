/* perf's --itrace option: which samples to make of the flow. */
#pragma once

#include "base/error.h"

#define MAX_HISTORY 1024
#define DEFAULT_HISTORY 64

struct itrace {
	bool branches;	     /* b, c or r */
	bool calls, returns; /* either one narrows `branches` */
	bool gaps;	     /* e */
	uint64_t period;  /* i: instructions from one sample to the next; 0 for no such samples */
	uint32_t history; /* l: branches to keep for each thread */
	uint32_t chain;	  /* g: frames in a call chain */
};

/* `letters` are the ones that the program supports. */
struct error *itrace_parse(const char *text, const char *letters, struct itrace *itrace);
