sources += files(
  'add-ticks.c', 'description.c', 'gather.c', 'level-block.c', 'levels.c', 'overview.c', 'parts.c',
  'range-json.c', 'rows.c',
)
