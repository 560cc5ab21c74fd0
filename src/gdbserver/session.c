#include "gdbserver/session.h"

#include "gdbserver/server.h"
#include "image/debug_info.h"

struct loaded_stream {
	struct flow_history history;
	struct image_files *files;
};

static void loaded_free(struct loaded_stream *loaded)
{
	if (!loaded)
		return;
	history_free(&loaded->history);
	image_files_free(loaded->files);
	free(loaded);
}

static struct error *begin(void *self, uint32_t stages)
{
	struct gdb_session *session = self;

	session->next = xcalloc(1, sizeof(*session->next));
	history_init(&session->next->history, stages);
	session->next->files = image_files_new();
	return NULL;
}

static struct error *take(void *self, const struct frame *frame, const struct record *record)
{
	struct loaded_stream *loaded = ((struct gdb_session *)self)->next;

	TRY(image_files_add(loaded->files, record));
	TRY(history_add(&loaded->history, frame, record));

	const struct error *failure = history_failure(&loaded->history);

	return failure ? error_new("%s", failure->message) : NULL;
}

static struct error *end(void *self, UNUSED enum status status)
{
	struct gdb_session *session = self;

	history_finish(&session->next->history);
	if (!session->next->history.step_blocks.count || history_failure(&session->next->history)) {
		loaded_free(session->next);
		return NULL;
	}
	loaded_free(session->last);
	session->last = session->next;
	session->streams++;
	return NULL;
}

const struct stream_handler gdb_session_handler = {
	.needs = STAGE_DECODE, .begin = begin, .frame = take, .end = end
};

static void warn_of_limits(const struct gdb_session *session, const struct process *process,
			   int32_t pid, enum status status)
{
	const struct history_thread *shown = history_thread(process->history, process->last_thread);
	bool others = false;

	table_each(const struct history_thread, thread, &process->history->threads)
		others |= thread->last != NO_STEP && thread->pid != shown->pid && thread->pid > 0;
	if (status != STATUS_DONE)
		warn_user("the stream is not whole (status %d); showing what could be read",
			  status);
	if (session->streams > 1)
		warn_user("the input has %zu streams; showing the last", session->streams);
	if (others && pid == NONE)
		warn_user("showing process %d (%s), which ran last; --pid chooses another",
			  shown->pid, shown->comm);
}

struct error *gdb_session_serve(struct gdb_session *session, int32_t pid, enum status status,
				FILE *in, struct output *out)
{
	struct process process;

	if (!session->last)
		return error_new("there is no decoded instruction to show");

	struct error *error =
		process_open(&process, &session->last->history, session->last->files, pid);

	if (!error) {
		warn_of_limits(session, &process, pid, status);
		error = serve(&process, status, in, out);
	}
	process_close(&process);
	loaded_free(session->last);
	return error;
}
