#include "gdbserver/server.h"

#include "gdbserver/documents.h"
#include "gdbserver/replay.h"

#define REFUSAL "E01"

/*
 * Frames can be read as memory, by ID, from an address that no Arm core has. A gdb unwinder has no
 * other safe way to ask: sending a packet from Python flushes the frames that are being unwound.
 */
#define FRAMES_ADDRESS UINT64_C(0x0070000000000000)

_Static_assert(sizeof(struct history_frame) == 16, "cs-gdbserver(1) gives the layout");

struct server {
	struct process *process;
	enum status status;
	struct connection connection;
	struct replay replay;
	struct replay_stop stop;
	uint32_t shown_thread;	/* whose registers are read */
	uint32_t moving_thread; /* or ALL_THREADS */
	bool reports_swbreak, ended;
	byte_vec reply;
};

static void reply(struct server *server, const char *text)
{
	append_text(&server->reply, "%s", text);
}

static void send_reply(struct server *server)
{
	packet_send(&server->connection,
		    (struct bytes){ server->reply.items, server->reply.count });
	server->reply.count = 0;
}

static void negotiate(struct server *server, const char *features)
{
	server->reports_swbreak = strstr(features, "swbreak+");
	append_text(
		&server->reply,
		"PacketSize=%zx;QStartNoAckMode+;ReverseStep+;ReverseContinue+;swbreak+;hwbreak+;"
		"qXfer:features:read+;qXfer:threads:read+;qXfer:libraries:read+;qXfer:exec-file:read+",
		PACKET_SIZE);
}

static void stop_acknowledging(struct server *server, UNUSED const char *arguments)
{
	server->connection.no_acks = true;
	reply(server, "OK");
}

/* NAME:read:ANNEX:OFFSET,LENGTH */
static void transfer(struct server *server, const char *arguments)
{
	static const struct {
		const char *name;
		void (*describe)(const struct process *process, byte_vec *to);
	} documents[] = { { "features:read:", describe_target },
			  { "threads:read:", describe_threads },
			  { "libraries:read:", describe_libraries },
			  { "exec-file:read:", describe_program } };
	byte_vec text = { 0 };
	uint64_t offset, length;
	size_t i = 0;

	while (!starts_with(arguments, documents[i].name))
		if (++i == ARRAY_SIZE(documents))
			return;
	arguments = strrchr(arguments, ':') + 1;
	documents[i].describe(server->process, &text);
	if (packet_number(&arguments, ',', &offset) && packet_number(&arguments, '\0', &length) &&
	    offset <= text.count && text.count) {
		length = MIN(MIN(length, PACKET_SIZE / 2 - 1), text.count - offset);
		reply(server, offset + length < text.count ? "m" : "l");
		vec_append(&server->reply, text.items + offset, length);
	} else {
		reply(server, REFUSAL);
	}
	vec_free(&text);
}

static void report_offsets(struct server *server, UNUSED const char *arguments)
{
	if (server->process->program)
		append_text(&server->reply, "TextSeg=%" PRIx64, server->process->program->address);
}

static void report_stop(struct server *server, UNUSED const char *arguments)
{
	static const char *const reasons[] = {
		[STOP_STEPPED] = "05",
		[STOP_BREAKPOINT] = "05",
		[STOP_GAP] = "00", /* unlike SIGTRAP, this also ends a step or a next */
		[STOP_BEGIN] = "05replaylog:begin;",
		[STOP_END] = "05replaylog:end;",
		[STOP_OBJECTS] = "05library:;",
	};
	struct replay_stop stop = server->stop;

	append_text(&server->reply, "T%s%sthread:%x;", reasons[stop.reason],
		    stop.reason == STOP_BREAKPOINT && server->reports_swbreak ? "swbreak:;" : "",
		    server->process->thread_ids.items[stop.thread]);
}

static void announce_gap(struct server *server, uint32_t gap)
{
	autofree char *text =
		xasprintf("Crossed a gap in the trace (%s): what ran there is not known.\n",
			  gap == GAP_NO_PATH ? "no path" : gap_names[gap]);

	reply(server, "O");
	append_hex(&server->reply, text, strlen(text));
	send_reply(server);
}

static void resume(struct server *server, bool step, bool forward)
{
	uint32_t thread = server->moving_thread;

	server->stop =
		step ? replay_step(&server->replay,
				   thread == ALL_THREADS ? server->shown_thread : thread, forward)
		     : replay_run(&server->replay, thread, forward);
	server->shown_thread = server->stop.thread;
	if (server->stop.reason == STOP_GAP)
		announce_gap(server, server->stop.gap);
	report_stop(server, NULL);
}

static void step_forward(struct server *server, UNUSED const char *signal)
{
	resume(server, true, true);
}

static void run_forward(struct server *server, UNUSED const char *signal)
{
	resume(server, false, true);
}

static void go_backward(struct server *server, const char *how)
{
	if (*how == 's' || *how == 'c')
		resume(server, *how == 's', false);
}

/* 0 and -1 give ALL_THREADS. */
static bool parse_thread(const struct server *server, const char *text, uint32_t *thread)
{
	uint64_t id = 0;

	if (strcmp(text, "-1") != 0 && !packet_number(&text, '\0', &id))
		return false;
	*thread = ALL_THREADS;
	for (uint32_t i = 0; id && i < server->process->thread_ids.count; i++)
		if (server->process->thread_ids.items[i] == id)
			*thread = i;
	return !id || *thread != ALL_THREADS;
}

static void select_thread(struct server *server, const char *arguments)
{
	uint32_t thread;
	bool valid = *arguments && parse_thread(server, arguments + 1, &thread);

	if (valid && *arguments == 'c')
		server->moving_thread = thread;
	else if (valid && thread != ALL_THREADS)
		server->shown_thread = thread;
	reply(server, valid ? "OK" : REFUSAL);
}

static void check_thread(struct server *server, const char *id)
{
	uint32_t thread;

	reply(server, parse_thread(server, id, &thread) ? "OK" : REFUSAL);
}

static void read_registers(struct server *server, UNUSED const char *arguments)
{
	struct flow_history *history = server->process->history;
	struct position position = replay_position(&server->replay, server->shown_thread);

	describe_registers(server->process,
			   history_block_at(history, position.step)->key.address + position.at,
			   history_frame_at(history, position.step), &server->reply);
}

static size_t read_bytes(struct server *server, uint64_t address, uint8_t *to, size_t size)
{
	struct flow_history *history = server->process->history;
	uint64_t id = (address - FRAMES_ADDRESS) / sizeof(struct history_frame);

	if (id <= UINT32_MAX && size == sizeof(struct history_frame)) {
		struct history_frame frame = history_frame(history, (uint32_t)id);

		memcpy(to, &frame, size);
		return size;
	}

	struct position position = replay_position(&server->replay, server->shown_thread);

	return process_read(server->process, history_block_at(history, position.step), address, to,
			    size);
}

/* ADDRESS,LENGTH */
static void read_memory(struct server *server, const char *arguments)
{
	uint8_t bytes[PACKET_SIZE / 2];
	uint64_t address, length;
	size_t size = 0;

	if (packet_number(&arguments, ',', &address) && packet_number(&arguments, '\0', &length))
		size = read_bytes(server, address, bytes, MIN(length, sizeof(bytes)));
	append_hex(&server->reply, bytes, size);
	if (!size)
		reply(server, REFUSAL);
}

/* TYPE,ADDRESS,KIND. Types above 1 are watchpoints, which need data. */
static void change_breakpoint(struct server *server, const char *arguments, bool set)
{
	uint64_t type, address;
	bool valid = packet_number(&arguments, ',', &type) && type <= 1 &&
		     packet_number(&arguments, ',', &address);

	if (valid)
		replay_set_breakpoint(&server->replay, address, set);
	reply(server, valid ? "OK" : REFUSAL);
}

static void insert_breakpoint(struct server *server, const char *arguments)
{
	change_breakpoint(server, arguments, true);
}

static void remove_breakpoint(struct server *server, const char *arguments)
{
	change_breakpoint(server, arguments, false);
}

static void leave(struct server *server, UNUSED const char *arguments)
{
	server->ended = true;
	reply(server, "OK");
}

/* The rest are for cs-gdb; cs-gdbserver(1) describes them. */

static void report_debug_files(struct server *server, const char *arguments)
{
	uint64_t index = UINT64_MAX;

	if (packet_number(&arguments, '\0', &index) && index < server->process->objects.count) {
		const struct object *object = &server->process->objects.items[index];
		autofree char *paths = xasprintf("%s\n%s", object->path, object->debug_path ?: "");

		append_hex(&server->reply, paths, strlen(paths));
	}
}

static void report_isa(struct server *server, UNUSED const char *arguments)
{
	struct position position = replay_position(&server->replay, server->shown_thread);

	reply(server, history_block_at(server->process->history, position.step)->key.isa == ISA_T32
			      ? "thumb"
			      : "arm");
}

static void report_status(struct server *server, UNUSED const char *arguments)
{
	append_text(&server->reply, "%d", server->status);
}

/* A request that is not here gets an empty reply, which tells gdb that it is not supported. */
static const struct request {
	const char *prefix;
	void (*answer)(struct server *server, const char *arguments);
	const char *fixed_answer;
} requests[] = {
	{ "qSupported", negotiate, NULL },
	{ "QStartNoAckMode", stop_acknowledging, NULL },
	{ "qXfer:", transfer, NULL },
	{ "qOffsets", report_offsets, NULL },
	{ "qAttached", NULL, "0" },
	{ "qcs.debug-file:", report_debug_files, NULL },
	{ "qcs.isa", report_isa, NULL },
	{ "qcs.status", report_status, NULL },
	{ "vKill", leave, NULL },
	{ "D", leave, NULL },
	{ "k", leave, NULL },
	{ "?", report_stop, NULL },
	{ "H", select_thread, NULL },
	{ "T", check_thread, NULL },
	{ "g", read_registers, NULL },
	{ "m", read_memory, NULL },
	{ "Z", insert_breakpoint, NULL },
	{ "z", remove_breakpoint, NULL },
	{ "s", step_forward, NULL },
	{ "S", step_forward, NULL },
	{ "c", run_forward, NULL },
	{ "C", run_forward, NULL },
	{ "b", go_backward, NULL },
	{ "G", NULL, REFUSAL },
	{ "P", NULL, REFUSAL },
	{ "M", NULL, REFUSAL },
};

static void answer(struct server *server, const char *packet)
{
	for (const struct request *request = requests; request < requests + ARRAY_SIZE(requests);
	     request++) {
		if (!starts_with(packet, request->prefix))
			continue;
		if (request->answer)
			request->answer(server, packet + strlen(request->prefix));
		else
			reply(server, request->fixed_answer);
		return;
	}
}

struct error *serve(struct process *process, enum status status, FILE *in, struct output *out)
{
	struct server server = { .process = process,
				 .status = status,
				 .connection = { .in = in, .out = out },
				 .stop = { STOP_STEPPED, process->last_thread, 0 },
				 .shown_thread = process->last_thread,
				 .moving_thread = ALL_THREADS };
	const struct error *failure = NULL;
	const char *packet;

	replay_init(&server.replay, process);
	while (!server.ended && !failure && (packet = packet_receive(&server.connection))) {
		answer(&server, packet);
		failure = history_failure(process->history);
		if (!failure && *packet != 'k')
			send_reply(&server);
	}
	replay_free(&server.replay);
	connection_free(&server.connection);
	vec_free(&server.reply);
	return failure ? error_new("%s", failure->message) : NULL;
}
