/* The options that say where binaries are, which cs-decode and cs-pack share. */
#pragma once

#include <argp.h>

/* A child parser, whose input is a struct finding_options. The program frees its `images`. */
extern const struct argp finding_argp;
