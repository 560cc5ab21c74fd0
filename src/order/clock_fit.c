#include "order/clock_fit.h"

#include <math.h>

#include "stream/timestamp.h"

/* Nanoseconds a tick: from 4 GHz down to 1 kHz. */
#define SHORTEST_PERIOD 0.25
#define LONGEST_PERIOD 1e6

/* The bounds that a line is fitted to: those of this long, but no fewer and no more than these. */
#define HISTORY (16 * NS_PER_SECOND)
#define FEWEST_BOUNDS 32
#define MOST_BOUNDS 1024

/* In nanoseconds: bounds may cross by this much, since counters tick and are read with a delay. */
#define TOLERANCE 2000.0

/* An AUX record follows its trace within this long, unless the CPU went idle. */
#define AUX_DELAY 1e6

#define SEARCH_STEPS 110
#define CANDIDATE_LINES 32

/* A line that replaces one ahead of it first runs this much slower, until the two meet. */
#define SLEW 16

/* A bound, relative to an origin so that a double holds it to the nanosecond. */
struct fit_point {
	double count, time;
	bool upper;
};

struct fit_line {
	double period, offset;
};

/* The offsets that the bounds allow a line of some period; none if `low` is above `high`. */
struct offset_range {
	double low, high;
};

typedef VEC(struct fit_point) point_vec;

void clock_fit_free(struct clock_fit *fit)
{
	vec_free(&fit->lines);
	vec_free(&fit->bounds);
}

void clock_fit_add(struct clock_fit *fit, struct clock_bound bound)
{
	vec_push(&fit->bounds, bound);
	fit->new_bounds++;
}

static double difference(uint64_t a, uint64_t b)
{
	return a >= b ? (double)(a - b) : -(double)(b - a);
}

bool clock_fit_matches(const struct clock_fit *fit, const struct clock_record *conversion)
{
	size_t wild = 0;
	bool close = false;

	vec_each(bound, &fit->bounds) {
		double late = difference(timestamp_convert(conversion, bound->count), bound->time);
		double excess = bound->upper ? late : -late;

		/* Damage is rare and far off; a counter that was started apart is a little off. */
		if (excess > TOLERANCE && excess < AUX_DELAY)
			return false;
		wild += excess > TOLERANCE;
		close |= bound->upper && excess <= TOLERANCE && excess > -10 * AUX_DELAY;
	}
	return close && wild <= fit->bounds.count / 8;
}

static double time_on(struct fit_line line, double count)
{
	return line.offset + line.period * count;
}

/* How far the line is on the wrong side of the point. */
static double violation(struct fit_line line, const struct fit_point *point)
{
	double late = time_on(line, point->count) - point->time;

	return point->upper ? late : -late;
}

static struct offset_range offsets_for(const point_vec *points, double period)
{
	struct offset_range range = { -INFINITY, INFINITY };

	vec_each(point, points) {
		double offset = point->time - period * point->count;

		if (point->upper)
			range.high = MIN(range.high, offset);
		else
			range.low = MAX(range.low, offset);
	}
	return range;
}

/* Negative where no line of that period is possible. As a function of the period it is concave. */
static double room_for(const point_vec *points, double period)
{
	struct offset_range range = offsets_for(points, period);

	return range.high - range.low + TOLERANCE;
}

static double roomiest_period(const point_vec *points)
{
	double low = SHORTEST_PERIOD, high = LONGEST_PERIOD;

	for (int step = 0; step < SEARCH_STEPS; step++) {
		double third = (high - low) / 3;

		if (room_for(points, low + third) < room_for(points, high - third))
			low += third;
		else
			high -= third;
	}
	return low;
}

static bool allow_a_line(const point_vec *points)
{
	return room_for(points, roomiest_period(points)) >= 0;
}

/* The possible period that is nearest to `limit`, starting from one that is `possible`. */
static double last_possible(const point_vec *points, double possible, double limit)
{
	for (int step = 0; step < SEARCH_STEPS / 2; step++) {
		double middle = (possible + limit) / 2;

		if (room_for(points, middle) >= TOLERANCE)
			possible = middle;
		else
			limit = middle;
	}
	return possible;
}

static int compare_doubles(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

static double median_distance(const point_vec *uppers, struct fit_line line)
{
	autofree double *distances = xcalloc(uppers->count, sizeof(*distances));

	for (size_t i = 0; i < uppers->count; i++)
		distances[i] = fabs(violation(line, &uppers->items[i]));
	qsort(distances, uppers->count, sizeof(*distances), compare_doubles);
	return distances[uppers->count / 2];
}

/* Of some lines through two upper bounds, the nearest to half of them: least median of squares. */
static struct fit_line robust_line(const point_vec *points, double period)
{
	point_vec uppers = { 0 };
	struct fit_line best = { 0 };
	double least = INFINITY;

	vec_each(point, points)
		if (point->upper)
			vec_push(&uppers, *point);
	for (size_t i = 0; i < uppers.count; i += uppers.count / CANDIDATE_LINES + 1) {
		const struct fit_point *a = &uppers.items[i];
		const struct fit_point *b = &uppers.items[(i + uppers.count / 2) % uppers.count];
		struct fit_line line = { .period = period > 0 ? period : 1 };
		double ticks = b->count - a->count,
		       slope = ticks != 0 ? (b->time - a->time) / ticks : 0;

		if (slope >= SHORTEST_PERIOD && slope <= LONGEST_PERIOD)
			line.period = slope;
		line.offset = a->time - line.period * a->count;

		double distance = median_distance(&uppers, line);

		if (distance < least) {
			least = distance;
			best = line;
		}
	}
	vec_free(&uppers);
	return best;
}

/* After drift, the later bounds still allow a line. Returns false if there are too few such. */
static bool drop_old_bounds(point_vec *points, size_t new_count)
{
	for (size_t count = points->count / 2; count >= MAX(new_count, FEWEST_BOUNDS); count /= 2) {
		if (allow_a_line(&(point_vec){ points->items + points->count - count, count, 0 })) {
			vec_remove(points, 0, points->count - count);
			return true;
		}
	}
	return false;
}

/* Drops the bounds that are furthest from the consensus, until the rest allow a line. */
static void drop_wrong_bounds(point_vec *points, double period)
{
	struct fit_line consensus = robust_line(points, period);
	double limit = 0;

	vec_each(point, points)
		limit = MAX(limit, violation(consensus, point));
	do {
		size_t kept = 0;

		limit /= 8;
		vec_each(point, points)
			if (violation(consensus, point) <= limit + TOLERANCE / 4)
				points->items[kept++] = *point;
		points->count = kept;
	} while (limit > 1 && !allow_a_line(points));
}

/* The furthest that a possible line of that period is from `line`, at either of two counts. */
static double deviation(const point_vec *points, double period, struct fit_line line,
			const double counts[2])
{
	struct offset_range range = offsets_for(points, period);
	double most = 0;

	for (int i = 0; i < 2; i++) {
		double base = period * counts[i] - time_on(line, counts[i]);

		most = MAX(most, MAX(fabs(base + range.low), fabs(base + range.high)));
	}
	return most;
}

/* The likeliest line among the possible ones, and how far off it may be between two counts. */
static struct fit_line solve(const point_vec *points, double prior, const double counts[2],
			     double *error)
{
	double roomiest = roomiest_period(points);
	double periods[] = { last_possible(points, roomiest, SHORTEST_PERIOD), roomiest,
			     last_possible(points, roomiest, LONGEST_PERIOD) };

	bool has_least = periods[0] > roomiest / 2 && periods[0] > 1.01 * SHORTEST_PERIOD;
	bool has_most = periods[2] < LONGEST_PERIOD / 2;

	/*
	 * Chunks that all overlap in time give no least period. They most likely fill their time.
	 */
	struct fit_line line = { .period = !has_most   ? MAX(periods[0], 1)
					   : has_least ? roomiest
						       : periods[2] };

	if (prior > 0 && room_for(points, prior) >= 0 &&
	    (has_least || !has_most || prior > periods[2] / 2))
		line.period = periods[0] = periods[1] = periods[2] = prior;

	struct offset_range range = offsets_for(points, line.period);

	line.offset = range.high - MIN((range.high - range.low) / 2, AUX_DELAY);
	*error = 0;
	for (size_t i = 0; i < ARRAY_SIZE(periods); i++) {
		double distance = deviation(points, periods[i], line, counts);

		*error = MAX(*error, distance);
	}
	return line;
}

/* Forgets old bounds, and thins the rest out, so that they reach far back but are few. */
static void trim_bounds(struct clock_fit *fit)
{
	uint64_t oldest = subtract_saturating(vec_last(&fit->bounds)->time, HISTORY);
	size_t count = fit->bounds.count, kept = 0;

	for (size_t i = 0; i < count; i++)
		if (count - i <= FEWEST_BOUNDS ||
		    (fit->bounds.items[i].time >= oldest && (count <= MOST_BOUNDS || i & 2)))
			fit->bounds.items[kept++] = fit->bounds.items[i];
	fit->bounds.count = kept;
}

static uint64_t to_integer(double value)
{
	return value <= 0 ? 0 : value < 0x1p62 ? (uint64_t)value : UINT64_C(1) << 62;
}

static uint64_t add_double(uint64_t base, double offset)
{
	return offset < 0 ? subtract_saturating(base, to_integer(-offset))
			  : add_saturating(base, to_integer(offset));
}

/* Whether the line in use fits the bounds, and is nearly as good as `next` up to the count. */
static bool can_keep(const struct fit_record *last, const struct fit_record *next,
		     const struct clock_fit *fit, uint64_t count)
{
	double distance = fabs(difference(fit_time(last, count), fit_time(next, count)));

	vec_each(bound, &fit->bounds) {
		double late = difference(fit_time(last, bound->count), bound->time);

		if (bound->count >= next->count && (bound->upper ? late : -late) > TOLERANCE)
			return false;
	}
	return (double)next->error + distance <= (double)last->error &&
	       last->error / 4 <= next->error;
}

/* Time must not step back, so a line that starts behind the last one is reached gradually. */
static void append_line(struct clock_fit *fit, struct fit_record line)
{
	uint64_t reached = fit->lines.count ? fit_time(vec_last(&fit->lines), line.count) : 0;

	if (line.time < reached) {
		uint64_t ahead = reached - line.time;
		struct fit_record slew = { reached, line.count, line.period - line.period / SLEW,
					   add_saturating(line.error, ahead) };

		vec_push(&fit->lines, slew);
		line.count = add_double(line.count,
					(double)ahead * SLEW * FIT_ONE / (double)line.period);
		line.time = fit_time(&slew, line.count);
	}
	vec_push(&fit->lines, line);
}

/* Gives the counts that the points reach, and that no line has been fitted to, a line. */
static void fit_points(struct clock_fit *fit, const point_vec *points, struct clock_bound origin,
		       double period)
{
	double counts[2] = { INFINITY, -INFINITY }, error;

	vec_each(point, points) {
		counts[0] = MIN(counts[0], point->count);
		counts[1] = MAX(counts[1], point->count);
	}

	uint64_t first = add_double(origin.count, counts[0]);
	uint64_t last = add_double(origin.count, counts[1]);

	if (fit->lines.count)
		first = add_saturating(MAX(fit->covered, vec_last(&fit->lines)->count), 1);
	if (first > last)
		return;
	counts[0] = difference(first, origin.count);

	struct fit_line line = solve(points, period, counts, &error);
	struct fit_record next = { add_double(origin.time, time_on(line, counts[0])), first,
				   to_integer(line.period * FIT_ONE + 0.5), to_integer(error) };

	if (!fit->lines.count || !can_keep(vec_last(&fit->lines), &next, fit, last))
		append_line(fit, next);
	fit->covered = last;
}

void clock_fit_update(struct clock_fit *fit, double period)
{
	point_vec points = { 0 };

	if (!fit->new_bounds)
		return;

	/* Of two counts, the lesser is a good origin even if one is damaged. */
	const struct clock_bound *middle = &fit->bounds.items[fit->bounds.count / 2];
	struct clock_bound origin = { MIN(middle->count, fit->bounds.items[0].count), middle->time,
				      false };
	bool has_upper = false;

	vec_each(bound, &fit->bounds) {
		vec_push(&points,
			 (struct fit_point){ difference(bound->count, origin.count),
					     difference(bound->time, origin.time), bound->upper });
		has_upper |= bound->upper;
	}
	if (period < SHORTEST_PERIOD || period > LONGEST_PERIOD)
		period = 0;
	if (has_upper && !allow_a_line(&points) && !drop_old_bounds(&points, fit->new_bounds))
		drop_wrong_bounds(&points, period);
	if (has_upper && points.count)
		fit_points(fit, &points, origin, period);
	vec_free(&points);
	trim_bounds(fit);
	fit->new_bounds = 0;
}

uint64_t clock_fit_time(const struct clock_fit *fit, uint64_t count, size_t *line)
{
	const struct fit_record *lines = fit->lines.items;

	if (!fit->lines.count)
		return UINT64_MAX;
	if (count < lines[*line].count ||
	    (*line + 1 < fit->lines.count && count >= lines[*line + 1].count))
		*line = PARTITION_POINT(i, fit->lines.count - 1, lines[i + 1].count <= count);
	return fit_time(&lines[*line], count);
}
