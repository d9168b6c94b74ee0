"""Curves as SVG, on logarithmic axes."""

import math
from html import escape
from itertools import cycle

BY_PERCENTILE, BY_LOAD = "latency-by-percentile", "latency-by-load"
# The title, the x axis's name, and the label of a power of ten on it. A percentile p is at x = 100 / (100 - p).
AXES = {
    BY_PERCENTILE: ("Round trip by percentile", "percentile", lambda x: f"{100 - 100 / x:g}%"),
    BY_LOAD: ("Round trip against load", "orders and cancels a second, achieved", lambda x: f"{x:,.0f}"),
}
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#555555")
LEFT, RIGHT, TOP, BOTTOM, WIDTH, HEIGHT = 80, 640, 40, 370, 960, 420


def draw(curves, directory):
    for name, lines in curves.items():
        path = directory / f"{name}.svg"
        path.write_text(_svg(lines, *AXES[name]), encoding="utf-8")
        yield path


def _scale(values, start, end):
    low = math.floor(math.log10(min(values)))
    high = max(math.ceil(math.log10(max(values)) - 1e-6), low + 1)
    powers = [10.0**exponent for exponent in range(low, high + 1)]
    return powers, lambda value: round(start + (math.log10(value) - low) / (high - low) * (end - start), 1)


def _text(x, y, text, anchor="middle", colour="#222"):
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(text)}</text>'


def _svg(lines, title, x_name, x_label):
    xs, ys = zip(*(point for points in lines.values() for point in points), strict=True)
    (x_ticks, x_at), (y_ticks, y_at) = _scale(xs, LEFT, RIGHT), _scale(ys, BOTTOM, TOP)
    parts = [_text(LEFT, 24, f"{title}, in µs", "start"), _text((LEFT + RIGHT) / 2, HEIGHT - 10, x_name)]
    for x in x_ticks:
        parts += f'<path d="M{x_at(x)} {TOP}V{BOTTOM}" stroke="#ddd"/>', _text(x_at(x), BOTTOM + 18, x_label(x))
    for y in y_ticks:
        parts += f'<path d="M{LEFT} {y_at(y)}H{RIGHT}" stroke="#ddd"/>', _text(LEFT - 8, y_at(y), f"{y:,.0f}", "end")
    for index, (colour, (name, points)) in enumerate(zip(cycle(COLOURS), lines.items())):
        places = " ".join(f"{x_at(x)},{y_at(y)}" for x, y in points)
        parts.append(f'<polyline points="{places}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts.append(_text(RIGHT + 16, TOP + 12 + 20 * index, name, "start", colour))
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" '
    return "\n".join([head + 'font-size="13">', '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])
