# Without the chart library no file is compiled in, and / is the plain index.
dygraphs = get_option('dygraphs_dir') / 'dygraph.min.js'
page_files = []
has_dygraphs = import('fs').is_file(dygraphs) and not get_option('dygraphs').disabled()
assert(has_dygraphs or not get_option('dygraphs').enabled(),
       'no ' + dygraphs + '; install libjs-dygraphs, or set -Ddygraphs_dir')
if has_dygraphs
  page_files = files(dygraphs,
    'annotation.js', 'bands.js', 'before.js', 'breakdown.js', 'cards.js', 'config.js',
    'dashboard.js', 'dialog.js', 'dom.js', 'filter.js', 'flame-graph.js', 'focus.js', 'format.js',
    'heat.js', 'icon.svg', 'incidents.js', 'index.html', 'link.js', 'live.js', 'main.js',
    'marks.js', 'matrix.js', 'metric-tree.js', 'model.js', 'page.css', 'perf-metrics.js',
    'picker.js', 'picture.js', 'plot.js', 'problems.js', 'profile-table.js', 'profile.js',
    'recording.js', 'request.js', 'status.js', 'strip.js', 'theme.js', 'time-axis.js',
    'trace-cards.js', 'trace-list.js', 'trace-query.js', 'trace.js', 'waits.js', 'zoom.js')
endif

sources += custom_target('embedded-page',
  output: 'embedded-page.c',
  command: [find_program('embed.py'), '@OUTPUT@', page_files],
)
