#pragma once

#include "image/elf/symbols.h"

/* Adds NAME@plt for each PLT entry. The file's indexed `functions` name the indirect ones. */
void plt_add_symbols(struct symbols *symbols, const struct binary *binary,
		     const struct symbols *functions);
