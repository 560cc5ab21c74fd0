/* A bare dump whose framing is to be found. The first byte of the input picks the protocol. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "demuxed.h"
#include "etm/cores.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct bare_options options = { .framing = FRAMING_UNKNOWN };

	if (!size)
		return 0;

	autoclose int file = memfd_create("dump", 0);

	if (!file_write_at(file, data + 1, size - 1, 0) || dup2(file, STDIN_FILENO) < 0)
		abort();
	core_unit(NULL, PROTOCOL_ETM3 + *data % 4, &options.unit);
	check_demuxed("-", &options);
	return 0;
}
