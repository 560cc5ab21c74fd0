/*
 * A flame graph of the stack tree, as one SVG file. Each box is an <svg> of its own, which clips
 * its label, and is placed in percent, so the picture fits any window and needs no script to show.
 */
#include "calls/stack_tree.h"

#define ROW 17
#define HEADER 40
#define FOOTER 60

/* A narrower box is left out: a twentieth of a pixel, in a window of 1000. */
#define NARROWEST 20000
#define MAX_ROWS 1000

/* While streams are read, the tree keeps boxes that are this narrow. */
#define NARROWEST_HELD (16 * NARROWEST)

static const char style[] =
	"text { font: 12px Verdana, sans-serif; fill: #111 }\n"
	"input { width: 100%; box-sizing: border-box; font: 12px Verdana, sans-serif }\n"
	"#boxes > svg, #reset { cursor: pointer }\n"
	"#boxes rect { stroke: #fff; stroke-width: .5 }\n"
	"#boxes > svg:hover rect { stroke: #000; stroke-width: 1 }\n"
	"#boxes .found rect { fill: #d37cf0 }\n"
	"#boxes .caller { opacity: .5 }\n"
	"#boxes .hidden, #reset.hidden { display: none }\n";

/* Names reach the script only as the text of the document's nodes. */
static const char script[] =
	"const byId = id => document.getElementById(id);\n"
	"const boxes = [...byId('boxes').children].map(node => ({\n"
	"  node, name: node.querySelector('text').textContent, y: +node.getAttribute('y'),\n"
	"  start: +node.dataset.start, weight: +node.dataset.weight }));\n"
	"const within = (a, b) => a.start >= b.start && a.start + a.weight <= b.start + b.weight;\n"
	"function zoom(to) {\n"
	"  for (const box of boxes) {\n"
	"    const caller = box.y > to.y && within(to, box);\n"
	"    const shown = caller || (box.y <= to.y && within(box, to));\n"
	"    box.node.classList.toggle('hidden', !shown);\n"
	"    box.node.classList.toggle('caller', caller);\n"
	"    if (!shown) continue;\n"
	"    const percent = weight => 100 * weight / (to.weight || 1) + '%';\n"
	"    box.node.setAttribute('x', caller ? 0 : percent(box.start - to.start));\n"
	"    box.node.setAttribute('width', caller ? '100%' : percent(box.weight));\n"
	"  }\n"
	"  byId('reset').classList.toggle('hidden', to == boxes[0]);\n"
	"}\n"
	"function search(text) {\n"
	"  let pattern = null, total = 0, end = 0;\n"
	"  try { pattern = new RegExp(text); } catch { }\n"
	"  for (const box of boxes) {\n"
	"    const found = text != '' && box != boxes[0] &&\n"
	"      (box.name.includes(text) || (pattern != null && pattern.test(box.name)));\n"
	"    box.node.classList.toggle('found', found);\n"
	"    if (found && box.start >= end) { total += box.weight; end = box.start + box.weight; }\n"
	"  }\n"
	"  byId('found').textContent =\n"
	"    text && 'Found: ' + (100 * total / (boxes[0].weight || 1)).toFixed(2) + '%';\n"
	"}\n"
	"for (const box of boxes) {\n"
	"  box.node.onclick = () => zoom(box);\n"
	"  box.node.onmouseover = () =>\n"
	"    byId('detail').textContent = box.node.querySelector('title').textContent;\n"
	"}\n"
	"byId('reset').onclick = () => zoom(boxes[0]);\n"
	"byId('search').oninput = event => search(event.target.value);\n"
	"document.onkeydown = event => { if (event.key == 'Escape') zoom(boxes[0]); };\n"
	"onload = () => scrollTo(0, document.documentElement.height.baseVal.value);\n";

struct flame_box {
	uint64_t start; /* the weight to its left */
	uint64_t used;	/* by the children placed so far */
	size_t row;
};

/* The text is printable already, but XML also forbids U+FFFE and U+FFFF. */
static void write_text(struct output *out, const char *text)
{
	for (; *text; text++) {
		if (starts_with(text, "\xef\xbf\xbe") || starts_with(text, "\xef\xbf\xbf")) {
			output_printf(out, "&#xfffd;");
			text += 2;
		} else if (strchr("<>&", *text)) {
			output_printf(out, "&#%d;", *text);
		} else {
			output_write(out, text, 1);
		}
	}
}

static const char *unit_of(const struct calls *calls)
{
	return calls->weight == WEIGHT_TIME ? "ns" : weight_names[calls->weight];
}

/* A binary's functions have one hue, from red to yellow, and each its own shade. */
static void write_colour(struct calls *calls, uint32_t id)
{
	if (!id) {
		output_printf(calls->out, "#ddd");
		return;
	}

	struct function_key key = function_at(&calls->functions, id)->key;
	uint64_t hue = hash_bytes(key.binary, strlen(key.binary));
	uint64_t shade = hash_bytes(key.name, strlen(key.name));

	output_printf(calls->out, "hsl(%u,90%%,%u%%)", (unsigned)(hue % 40 + shade % 16),
		      (unsigned)(shade / 16 % 16 + 58));
}

static void write_box(struct calls *calls, uint32_t function, struct flame_box box, uint64_t weight,
		      uint64_t total, size_t rows)
{
	struct output *out = calls->out;
	const char *name = function ? calls_printable_name(calls, function) : "all";
	double scale = 100.0 / (double)MAX(total, 1), width = total ? scale * (double)weight : 100;

	output_printf(out,
		      "<svg x=\"%.4f%%\" y=\"%zu\" width=\"%.4f%%\" height=\"%d\" "
		      "data-start=\"%" PRIu64 "\" data-weight=\"%" PRIu64 "\"><title>",
		      scale * (double)box.start, (rows - 1 - box.row) * ROW, width, ROW, box.start,
		      weight);
	write_text(out, name);
	output_printf(out,
		      " (%" PRIu64
		      " %s, %.2f%%)</title><rect width=\"100%%\" height=\"100%%\" fill=\"",
		      weight, unit_of(calls), width);
	write_colour(calls, function);
	output_printf(out, "\"/><text x=\"3\" y=\"13\">");
	write_text(out, name);
	output_printf(out, "</text></svg>\n");
}

/* The controls are next to the root, since a graph can be taller than its window. */
static void write_header(struct calls *calls, uint64_t total, size_t rows, bool cut)
{
	const struct stack_tree *tree = calls->state;
	struct output *out = calls->out;
	size_t bottom = HEADER + rows * ROW;

	output_printf(
		out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%%\" height=\"%zu\">\n"
		"<style>\n%s</style>\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
		"<text x=\"1%%\" y=\"24\" style=\"font-size: 17px\">Flame graph of %" PRIu64
		" %s</text>\n<text x=\"1%%\" y=\"%zu\">Click a box to zoom.",
		bottom + FOOTER, style, total, unit_of(calls), bottom + 44);
	if (tree->losses)
		output_printf(out, " Not exact: the trace has %" PRIu64 " gaps.", tree->losses);
	if (cut)
		output_printf(out, " Stacks are cut at %d frames.", MAX_ROWS);
	output_printf(
		out,
		" <tspan id=\"reset\" class=\"hidden\" fill=\"#05c\">Reset zoom</tspan></text>\n"
		"<foreignObject x=\"74%%\" y=\"%zu\" width=\"25%%\" height=\"24\"><input "
		"xmlns=\"http://www.w3.org/1999/xhtml\" id=\"search\" type=\"search\" "
		"placeholder=\"Search: text or a regular expression\"/></foreignObject>\n"
		"<text id=\"found\" x=\"73%%\" y=\"%zu\" text-anchor=\"end\"/>\n"
		"<text id=\"detail\" x=\"1%%\" y=\"%zu\"/>\n"
		"<svg id=\"boxes\" x=\"1%%\" y=\"%d\" width=\"98%%\" height=\"%zu\">\n",
		bottom + 29, bottom + 44, bottom + 18, HEADER, rows * ROW);
}

static void finish(struct calls *calls)
{
	struct stack_tree *tree = calls->state;
	autofree uint32_t *order = stack_tree_order(calls);
	autofree uint64_t *totals = stack_tree_totals(tree);
	autofree struct flame_box *boxes = xcalloc(tree->nodes.count, sizeof(*boxes));
	size_t shown = 0, rows = 1;
	bool cut = false;

	for (size_t i = 0; i + 1 < tree->nodes.count; i++) {
		uint32_t number = order[i];
		struct flame_box *parent = &boxes[stack_node_at(tree, number)->key.parent];

		boxes[number] =
			(struct flame_box){ parent->start + parent->used, 0, parent->row + 1 };
		if (totals[number] <= totals[0] / NARROWEST)
			continue;
		if (parent->row >= MAX_ROWS) {
			cut = true;
			continue;
		}
		parent->used += totals[number];
		rows = MAX(rows, boxes[number].row + 1);
		order[shown++] = number;
	}
	write_header(calls, totals[0], rows, cut);
	write_box(calls, 0, boxes[0], totals[0], totals[0], rows);
	for (const uint32_t *number = order; number < order + shown; number++)
		write_box(calls, stack_node_at(tree, *number)->function, boxes[*number],
			  totals[*number], totals[0], rows);
	output_printf(calls->out, "</svg>\n<script><![CDATA[\n%s]]></script>\n</svg>\n", script);
	stack_tree_free(tree);
}

static void tidy(struct calls *calls)
{
	if (!stack_tree_is_full(calls->state))
		return;

	uint64_t total = 0;

	table_each(struct stack_node, node, &((struct stack_tree *)calls->state)->nodes)
		total += node->weight;
	stack_tree_prune(calls, total / (uint64_t)NARROWEST_HELD + 1);
}

const struct calls_format calls_flame_graph = {
	.shows_no_times = true,
	.visitor = { .frames = { stack_tree_enter, stack_tree_leave }, .mark = stack_tree_mark },
	.start = stack_tree_start,
	.tidy = tidy,
	.finish = finish,
};
