#include "split/calm.h"

struct queue {
	int32_t id;
	bool lags;
};

void calm_init(struct calm *calm)
{
	*calm = (struct calm){ .queues = TABLE(struct queue, id) };
}

void calm_free(struct calm *calm)
{
	table_free(&calm->queues);
}

void calm_note_record(struct calm *calm, const struct record *record)
{
	if (!frame_is_sideband(record->type) || record->type == FRAME_SWITCH ||
	    record->type == FRAME_EXIT)
		return;
	calm->last_change = MAX(calm->last_change, record->time);
	if (calm->lagging == calm->queues.count)
		return;
	table_each(struct queue, queue, &calm->queues)
		queue->lags = true;
	calm->lagging = calm->queues.count;
}

void calm_note_queue(struct calm *calm, int32_t queue, uint64_t time)
{
	struct queue *noted = table_get(&calm->queues, &queue);

	calm->lagging -= noted->lags;
	noted->lags = time < calm->last_change;
	calm->lagging += noted->lags;
}
