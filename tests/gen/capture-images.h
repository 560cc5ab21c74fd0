/* Finds which files a program maps, in the loader's and the system calls' lines of QEMU's log. */
#pragma once

#include "capture.h"

enum {
	MAX_DESCRIPTORS = 1024
};

struct image_reader {
	struct capture *capture;
	const char *sysroot;
	char *opened[MAX_DESCRIPTORS];
	char *call; /* a system call whose result is still to come */
};

/* Lines that it does not know are ignored. */
void images_read_line(struct image_reader *reader, const char *line);
bool images_contain(const struct capture *capture, uint64_t address);
