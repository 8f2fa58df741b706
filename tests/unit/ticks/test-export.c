#include "../scratch.h"
#include "host.h"
#include "recorder/ticks/export.h"
#include "recorder/ticks/spool.h"

static struct host host;
static struct error error;
static char *text;

static void begin(void) {
    scratch_enter();
    host_init(&host);
    host.n_containers = 1;
    host.idle_percent = 100;
    host.totals[0] = 1500;
    host_lay_out(&host);
}

static void end(void) {
    free(text);
    host_deinit(&host);
    scratch_remove();
}

TestSuite(export, .init = begin, .fini = end);

static int export(__typeof__(series_export_csv) *function, const char *glob,
                  struct time_range range) {
    size_t size;
    host_commit(&host, false);
    free(text);
    FILE *out = open_memstream(&text, &size);
    CLEANUP(strlist_deinit) struct strlist globs = {0};
    strlist_add(&globs, glob);
    struct series_selection selection = {range, &globs};
    int result = function(host_recording(&host), &selection, out, &error);
    cr_assert_eq(fclose(out), 0);
    return result;
}

Test(export, csv_keeps_a_label_in_one_cell_that_is_no_formula) {
    host.name_prefix = "=1;=2,\"\\\n\t\x1b\u2028\u00e9";
    host_lay_out(&host);
    host_tick(&host, 1);
    cr_assert_eq(export(series_export_csv, "cpu_*", TIME_RANGE_ALL), 0);
    cr_expect_str_eq(text, "time,run,metric,labels,value,rate\n"
                           "2026-01-01T00:00:01.000Z,1,cpu_seconds_total,\"{\"\"container\"\":\"\""
                           "=1\\u003b=2,\\u0022\\u005c\\u000a\\u0009\\u001b\\u2028\u00e90\"\"}\","
                           "0.0000015,0\n");
}

Test(export, openmetrics_has_the_points_of_a_series_together) {
    host.n_containers = 2;
    host_lay_out(&host);
    host_tick(&host, 2);
    cr_assert_eq(export(series_export_openmetrics, "cpu_seconds_total", TIME_RANGE_ALL), 0);
    cr_expect_str_eq(text, "# HELP cpu_seconds CPU\n"
                           "# TYPE cpu_seconds counter\n"
                           "# UNIT cpu_seconds seconds\n"
                           "cpu_seconds_total{container=\"c0\"} 0.0000015 1767225601.000\n"
                           "cpu_seconds_total{container=\"c0\"} 0.0000015 1767225602.000\n"
                           "cpu_seconds_total{container=\"c1\"} 0 1767225601.000\n"
                           "cpu_seconds_total{container=\"c1\"} 0 1767225602.000\n"
                           "# EOF\n");
}

Test(export, after_the_clock_was_set_back_openmetrics_still_rises_and_csv_has_all) {
    host.realtime_ns += 2 * NS_PER_SECOND;
    host_begin_run(&host);
    host_tick(&host, 3);
    host.realtime_ns = HOST_START_NS + NS_PER_SECOND / 2;
    host_begin_run(&host);
    host_tick(&host, 3);
    cr_assert_eq(export(series_export_openmetrics, "up", TIME_RANGE_ALL), 0);
    cr_expect_str_eq(text, "# HELP up Up\n# TYPE up gauge\n"
                           "up 1 1767225601.500\nup 1 1767225602.500\nup 1 1767225603.500\n"
                           "up 1 1767225604.000\nup 1 1767225605.000\n# EOF\n");
    cr_assert_eq(export(series_export_csv, "up", TIME_RANGE_ALL), 0);
    cr_expect(strstr(text, ":03.000Z,2,up,\"{}\",1,\n") && strstr(text, ":03.500Z,3,up,"));
}

Test(export, nothing_to_export_is_an_error_that_says_why) {
    host_tick(&host, 1);
    __typeof__(series_export_csv) *functions[] = {series_export_csv, series_export_openmetrics};
    ARRAY_FOREACH (function, functions, 2) {
        cr_expect_eq(export(*function, "down", TIME_RANGE_ALL), -ENOENT);
        cr_expect_str_eq(error.message, "no recorded metric has such a name");
        cr_expect_eq(export(*function, "up", (struct time_range){0, 1}), -ENOENT);
        cr_expect_str_eq(error.message, "the recording has no ticks in that time");
        cr_expect_str_empty(text);
        cr_expect_eq(export(*function, "wait_seconds_sum", TIME_RANGE_ALL), 0);
    }
}

Test(export, a_spool_gives_back_what_has_gone_to_its_file) {
    setenv("TMPDIR", ".", true);
    CLEANUP(spool_freep) struct spool *spool = spool_new(4);
    size_t streams[] = {spool_add_stream(spool), spool_add_stream(spool)};
    char letters[] = "abcdefghijklm";
    for (char *letter = letters; *letter; letter++)
        cr_assert_eq(spool_write(spool, streams[*letter % 2], &(struct buffer){letter, 1}, &error),
                     0);

    CLEANUP(buffer_deinit) struct buffer piece = {0};
    CLEANUP(buffer_deinit) struct buffer all = {0};
    ARRAY_FOREACH (stream, streams, 2)
        for (size_t i = 0; spool_read(spool, *stream, i, &piece, &error) > 0; i++)
            buffer_printf(&all, "%s,", buffer_text(&piece));
    cr_expect_str_eq(buffer_text(&all), "bd,fhj,l,ace,gi,km,");
}
