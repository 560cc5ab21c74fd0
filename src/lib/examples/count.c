/*
 * Prints how many instructions a decoded stream holds.
 *
 *	cc count.c -o count $(pkg-config --cflags --libs cs-pipe)
 *	cs-demux perf.data | cs-order | cs-decode | ./count
 */
#include <cs-pipe.h>
#include <inttypes.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	struct cspipe *stream = cspipe_open(argc > 1 ? argv[1] : NULL);
	const struct cspipe_batch *batch;
	uint64_t instructions = 0;

	if (!stream) {
		perror("count");
		return CSPIPE_FAILED;
	}
	cspipe_start(stream, CSPIPE_RANGES);
	while ((batch = cspipe_next(stream)))
		for (size_t i = 0; i < batch->range_count; i++)
			instructions += batch->ranges[i].count;
	printf("%" PRIu64 "\n", instructions);

	enum cspipe_status status = cspipe_status(stream);

	if (status != CSPIPE_DONE)
		fprintf(stderr, "count: %s\n", cspipe_message(stream));
	cspipe_close(stream);
	return (int)status;
}
