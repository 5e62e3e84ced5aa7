# From study.json to SVG: throughput above, latency below, and a cross of intervals for each setting.

def WIDTH: 960;
def HEIGHT: 610;
def PLOT: {width: 226, height: 190};

# Grey for off, then colours that differ to colour-blind eyes too.
def colour: if . == 0 then "#555" else
    ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"][(. - 1) % 6] end;

def rounded($places): . * pow(10; $places) | round / pow(10; $places) + 0;

def text($x; $y; $attributes): "<text x='\($x)' y='\($y)' \($attributes)>\(@html)</text>";

def line($x1; $y1; $x2; $y2; $attributes):
    "<line x1='\($x1)' y1='\($y1)' x2='\($x2)' y2='\($y2)' \($attributes)/>";

# Round ticks that enclose the intervals.
def ticks:
    (map(.mean - .margin) | min) as $low | (map(.mean + .margin) | max) as $high
    | (if $high > $low then ($high - $low) / 4 else 1 end) as $least
    | pow(10; $least | log10 | floor) as $unit
    | first(1, 2, 5, 10 | . * $unit | select(. >= $least)) as $step
    | [range($low / $step - 0.1 | floor; ($high / $step + 0.1 | ceil) + 1) * $step | rounded(6)];

def scale($ticks; $size): (. - $ticks[0]) / ($ticks[-1] - $ticks[0]) * $size | rounded(1);

def grid: if . == 0 then "stroke='#999'" else "stroke='#e6e6e6'" end;

# The input is a list of {x, y, name, colour}.
def plot($x_title; $y_title):
    (map(.x) | ticks) as $xs | (map(.y) | ticks) as $ys
    | def x: scale($xs; PLOT.width);
    def y: PLOT.height - scale($ys; PLOT.height) | rounded(1);
    ($xs[] | line(x; 0; x; PLOT.height; grid), text(x; PLOT.height + 16; "text-anchor='middle'")),
    ($ys[] | line(0; y; PLOT.width; y; grid), text(-6; y + 4; "text-anchor='end'")),
    ($x_title | text(PLOT.width / 2; PLOT.height + 35; "text-anchor='middle' fill='#222'")),
    ($y_title | text(0; -10; "fill='#222' font-weight='600'")),
    (.[] | (.x.mean | x) as $x | (.y.mean | y) as $y
        | "<g stroke='\(.colour)' fill='\(.colour)' stroke-width='1.5'>",
        "<title>\(.name | @html): \(.x.mean | rounded(2)), \(.y.mean | rounded(2))</title>",
        line(.x.mean - .x.margin | x; $y; .x.mean + .x.margin | x; $y; ""),
        line($x; .y.mean - .y.margin | y; $x; .y.mean + .y.margin | y; ""),
        "<circle cx='\($x)' cy='\($y)' r='3.5'/></g>");

def panel($column; $row; $x_title; x; $y_title; y):
    map({x: x, y: y, name, colour} | select(.x and .y)) | select(length > 0)
    | "<g transform='translate(\(70 + $column * 314) \(108 + $row * 262))'>",
        plot($x_title; $y_title), "</g>";

def change: if . then .change_percent // {mean: 0, margin: 0} else null end;

def panels($row; $name; $unit; y):
    panel(0; $row; "Mean RSS, MiB"; .rss_mib; "\($name), \($unit)"; y),
    panel(1; $row; "Mean anon_swap, MiB"; .anon_swap_mib; "\($name), \($unit)"; y),
    panel(2; $row; "RSS against off, %"; .rss_mib | change; "\($name) against off, %"; y | change);

def legend:
    to_entries[] | (24 + .key * 100) as $x | .value
    | "<circle cx='\($x + 4)' cy='68' r='4' fill='\(.colour)'/>",
        (.name | text($x + 14; 72; "fill='#222'"));

"<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 \(WIDTH) \(HEIGHT)' width='\(WIDTH)'",
" height='\(HEIGHT)' font-family='system-ui, sans-serif' font-size='12' fill='#666' role='img'>",
"<title>Footprint against throughput and latency: \(.runtime | @html)</title>",
"<rect width='100%' height='100%' fill='#fff'/>",
("Periodic disclaim: \(.runtime)" | text(24; 28; "font-size='16' font-weight='600' fill='#222'")),
("Means and 95% intervals of \(.runs) runs of \(.seconds) s. The right column compares runs in pairs."
    | text(24; 48; "")),
(.settings | to_entries
    | map(.value + {colour: (.key | colour)} | .name |= if . == "off" then . else "every \(.)" end)
    | legend,
    panels(0; "Throughput"; "requests a second"; .requests_per_second),
    panels(1; "p99 latency"; "ms"; .p99_ms)),
"</svg>"
