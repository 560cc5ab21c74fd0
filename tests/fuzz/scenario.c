#include "scenario.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "cmd/stage.h"
#include "decode/decode.h"

static uint32_t next_random(uint32_t *state)
{
	*state = *state * 1664525 + 1013904223;
	return *state >> 8;
}

/* Every kind of waypoint, with near targets. */
static uint32_t instruction(uint32_t *state, bool is_a64)
{
	uint32_t offset = next_random(state) % 64 - 32, half = offset & 0x7ff;
	const uint32_t a64[] = {
		0xd503201f,
		0xd503201f,
		0xd503201f,
		0xd4000001,
		0xd5033fdf,
		0xd503207f,
		0x14000000 | (offset & 0x3ffffff),
		0x94000000 | (offset & 0x3ffffff),
		0x54000000 | (offset & 0x7ffff) << 5,
		0x54000001 | (offset & 0x7ffff) << 5,
		0xb4000000 | (offset & 0x7ffff) << 5,
		0xd61f0000,
		0xd63f0000,
		0xd65f03c0,
		0x74e00000 | (offset & 0x1ff) << 5,
		0xd69f03e0,
	};
	const uint32_t aarch32[] = {
		0xe1a00000,
		0xea000000 | (offset & 0xffffff),
		0x0a000000 | (offset & 0xffffff),
		0xeb000000 | (offset & 0xffffff),
		0xfa000000 | (offset & 0xffffff),
		0xe12fff1e,
		0x012fff33,
		0xbf00bf00,
		0xbf00e000 | half,
		(0xd000 | (half & 0xff)) << 16 | 0xbf00,
		0xf804f000,
		0xe804f000,
		0x4770bf08,
		0x4798bf00,
		0xdf00bf00,
		0xf000bf00,
	};

	return (is_a64 ? a64 : aarch32)[next_random(state) % 16];
}

/* Arguments for --image. */
static const char *images[2];

static void remove_images(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(images); i++) {
		autofree char *path =
			strndup(images[i], (size_t)(strrchr(images[i], '@') - images[i]));

		unlink(path);
	}
}

static char *make_image(bool is_a64, unsigned address)
{
	uint32_t code[SCENARIO_CODE_SIZE / 4], state = address;
	autofree char *path = xasprintf("%s/code-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	autoclose int fd = mkstemp(path);

	for (size_t i = 0; i < ARRAY_SIZE(code); i++)
		code[i] = instruction(&state, is_a64);
	if (!file_write(fd, code, sizeof(code)))
		abort();
	return xasprintf("%s@%x", path, address);
}

void scenario_init(struct scenario *scenario, uint8_t unit, uint8_t cutting)
{
	static const uint8_t protocols[] = { PROTOCOL_ETM4, PROTOCOL_ETE,  PROTOCOL_ETM4,
					     PROTOCOL_ETE,  PROTOCOL_ETM4, PROTOCOL_ETE,
					     PROTOCOL_ETM3, PROTOCOL_PTM };
	uint8_t protocol = protocols[unit & 7];
	bool is_m = unit & 0x40 && protocol == PROTOCOL_ETM4, is_old = protocol < PROTOCOL_ETM4;

	*scenario = (struct scenario){
		.source = {
			.protocol = protocol,
			.profile = is_m ? PROFILE_M : PROFILE_A,
			.arch = is_old || (is_m && unit & 2) ? CORE_V7 : is_m ? CORE_V8 : CORE_AA64,
			.config = is_old ? (unit & 8 ? 1u << 29 : 0) | (unit & 0x10 ? 1u << 12 : 0) | ETMCR_TIMESTAMPS
					 : TRCCONFIGR_CONTEXT_ID | TRCCONFIGR_TIMESTAMPS |
						   (unit & 8 ? TRCCONFIGR_RETURN_STACK : 0) | (unit & 0x10 ? TRCCONFIGR_CYCLES : 0) |
						   (unit & 0x80 ? TRCCONFIGR_VMID | TRCCONFIGR_VMID_IS_PID : 0),
			.idr0 = (cutting & 0x10 ? 0x08000ea1 : 0x28000ea1) | (unit & 0x20 ? 3 << 15 : 0),
			.idr1 = 0x4100f430,
			.idr2 = 0x1088 | (unit & 0x20 ? 1u << 31 : 0),
			.idr8 = (unit & 6) == 4 ? 8 : 0,
			.devarch = 0x47715a13,
			.etmidr = protocol == PROTOCOL_PTM ? 0x411cf312 : 0x410cf250,
			.etmccer = 0x344008f2,
		},
		.piece_size = (uint16_t)(cutting & 0xf ?: PIECE_MAX_SIZE),
		.max_blocks = cutting & 0x20 ? 4 : DECODE_DEFAULT_BLOCKS,
	};
}

/* Several runs, so that the block cache can be reset and the window moved between them. */
static void write_trace(struct output *out, const struct scenario *scenario, struct bytes trace)
{
	enum {
		MAX_PIECES = 32
	};
	size_t at = 0;

	do {
		struct piece pieces[MAX_PIECES] = { 0 };
		struct trace_header header = { .run_count = 1 };
		struct run run = {
			.flags = at ? 0 : RUN_FIRST, .pid = NONE, .tid = NONE, .offset = at
		};

		do {
			size_t size = MIN(scenario->piece_size, trace.size - at - run.size);

			pieces[header.piece_count++].size = (uint16_t)size;
			run.size += size;
		} while (header.piece_count < MAX_PIECES && at + run.size < trace.size);
		run.flags |= at + run.size == trace.size ? RUN_LAST : 0;
		trace_write(out, &header, &run, pieces,
			    &(struct bytes){ trace.data + at, run.size });
		at += run.size;
	} while (at < trace.size);
}

static int write_stream(const struct scenario *scenario, struct bytes trace)
{
	int fd = memfd_create("stream", 0);
	struct output out;

	output_adopt(&out, dup(fd), "stream");
	stream_write_header(&out, STAGE_DEMUX | STAGE_ORDER);
	RECORD_WRITE(&out, FRAME_RECORDING, recording, { .origin = ORIGIN_RAW });
	RECORD_WRITE(&out, FRAME_SOURCE, source, scenario->source);
	write_trace(&out, scenario, trace);
	stream_write_end(&out, STATUS_DONE);
	if (output_close(&out, true) || lseek(fd, 0, SEEK_SET))
		abort();
	return fd;
}

bool scenario_verify(const struct scenario *scenario, struct bytes trace)
{
	struct input in;
	struct output out;
	struct decode_stage stage = {
		.options = { .finding.images = { images, 2, 2 },
			     .engine = ENGINE_VERIFY,
			     .threads = 1,
			     .max_blocks = scenario->max_blocks },
		.out = &out,
	};

	if (!images[0]) {
		images[0] = make_image(true, SCENARIO_ADDRESS);
		images[1] = make_image(false, SCENARIO_ADDRESS + SCENARIO_CODE_SIZE);
		atexit(remove_images);
	}
	input_adopt(&in, write_stream(scenario, trace), "stream");
	output_adopt(&out, open("/dev/null", O_WRONLY), "flow");

	enum status status = stream_read(&in, &decode_handler, &stage, &out);

	input_close(&in);
	return !output_close(&out, true) && (status == STATUS_DONE || status == STATUS_INCOMPLETE);
}
