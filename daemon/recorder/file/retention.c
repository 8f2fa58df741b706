#include "recorder/file/retention.h"

#include <inttypes.h>
#include <sys/param.h>

#include "recorder/file/rolling-file.h"

/* Free pages are soon used again, so this many stay in the file. SQLite also searches all of them
 * for each page that it gives back. */
enum {
    MAX_FREE_BYTES = 4 << 20
};

struct file_usage {
    uint64_t all_bytes, used_bytes;
};

static int measure(struct database *database, struct file_usage *usage, struct error *error) {
    int64_t pages = 0, free_pages = 0;
    int result = database_integer(database, "PRAGMA page_count", &pages, error)
                     ?: database_integer(database, "PRAGMA freelist_count", &free_pages, error);
    usage->all_bytes = (uint64_t)pages * ROLLING_PAGE_BYTES;
    usage->used_bytes = (uint64_t)(pages - free_pages) * ROLLING_PAGE_BYTES;
    return result;
}

/* The next block of its kind and name may refer to the current run's newest base. */
static bool is_newest_base(const struct retention *retention, const struct block_index *index,
                           const struct indexed_block *item) {
    if (!item->was_base || item->block.run != retention->run)
        return false;
    for (const struct indexed_block *later = item + 1; later < index->items + index->count; later++)
        if (later->was_base && !later->is_removed && later->block.run == item->block.run &&
            later->block.kind == item->block.kind && later->block.name == item->block.name &&
            later->block.level == item->block.level)
            return false;
    return true;
}

static bool can_drop(const struct retention *retention, const struct block_index *index,
                     const struct indexed_block *item) {
    return item && !item->is_removed && item->users == 0 &&
           item->block.id < retention->first_new_id && !is_newest_base(retention, index, item);
}

/* Also drops the bases that only this block needed. */
static int drop_block(struct retention *retention, struct recording *recording,
                      struct indexed_block *item, struct error *error) {
    int result = 0;
    while (result == 0 && can_drop(retention, &recording->index, item)) {
        result = tables_delete_block(recording->database, item->block.id, error);
        retention->dropped_run = MAX(retention->dropped_run, item->block.run);
        /* An earlier run may now be empty. */
        retention->needs_sweep |= item->block.run < retention->run;
        block_index_remove(&recording->index, item);
        item = block_index_find(&recording->index, item->block.base);
    }
    return result;
}

/* Moves `horizon_ns` up to the last block that the size has cost. */
static int drop_blocks(struct retention *retention, struct recording *recording,
                       struct file_usage *usage, struct error *error) {
    struct block_index *index = &recording->index;
    uint64_t start_bytes = usage->used_bytes;
    /* The margin lets new blocks take free pages, so that the file need not grow and shrink. */
    uint64_t wanted_bytes =
        retention->max_bytes - MIN(retention->max_bytes / 32, MAX_FREE_BYTES / 2);
    ARRAY_FOREACH (item, index->items, index->count) {
        if (!can_drop(retention, index, item))
            continue;
        if (item->elapsed_ns >= retention->horizon_ns && usage->used_bytes <= wanted_bytes &&
            index->count - index->n_removed <= BLOCK_INDEX_MAX_BLOCKS / 2)
            return 0;
        retention->has_more = usage->used_bytes + retention->step_bytes < start_bytes;
        if (retention->has_more)
            return 0;
        retention->horizon_ns = MAX(retention->horizon_ns, item->elapsed_ns);
        int result = drop_block(retention, recording, item, error)
                         ?: measure(recording->database, usage, error);
        if (result < 0)
            return result;
    }
    return 0;
}

static int64_t oldest_run_with_blocks(const struct retention *retention,
                                      const struct block_index *index) {
    int64_t run = retention->run;
    ARRAY_FOREACH (item, index->items, index->count)
        if (!item->is_removed)
            run = MIN(run, item->block.run);
    return run;
}

/* The last of the old marks that hold a config stays, as that config is still in force. */
static int drop_marks_and_runs(struct retention *retention, struct recording *recording,
                               struct error *error) {
    struct sql_value values[] = {sql_integer((int64_t)retention->horizon_ns),
                                 sql_integer(oldest_run_with_blocks(retention, &recording->index))};
    int64_t oldest_ns = 0;
    const struct sql_statement statements[] = {
        {"DELETE FROM marks WHERE elapsed_ns < ?1 AND id IS NOT (SELECT max(id) FROM marks "
         "WHERE elapsed_ns < ?1 AND kind IN ('start', 'reload'))",
         values, 1},
        {"DELETE FROM runs WHERE id < ?2 AND id NOT IN "
         "(SELECT run FROM marks WHERE elapsed_ns >= ?1)",
         values, 2},
        {"SELECT coalesce(min(elapsed_ns), 9223372036854775807) FROM marks WHERE elapsed_ns >= ?1",
         values, 1, sql_keep_integer, &oldest_ns},
    };
    int result = 0;
    for (size_t i = 0; result == 0 && i < ARRAY_SIZE(statements); i++)
        result = database_run(recording->database, &statements[i], error);
    retention->oldest_mark_ns = (uint64_t)oldest_ns;
    rows_forget_runs_and_marks(recording);
    return result;
}

static int shrink_file(struct retention *retention, struct database *database,
                       const struct file_usage *usage, struct error *error) {
    uint64_t wanted_bytes =
        MAX(usage->used_bytes, MIN(retention->max_bytes, usage->used_bytes + MAX_FREE_BYTES));
    if (usage->all_bytes <= wanted_bytes)
        return 0;
    uint64_t excess = usage->all_bytes - wanted_bytes;
    retention->has_more |= excess > retention->step_bytes;
    AUTO_FREE char *vacuum =
        xasprintf("PRAGMA incremental_vacuum(%" PRIu64 ")",
                  howmany(MIN(excess, retention->step_bytes), ROLLING_PAGE_BYTES));
    return database_execute(database, vacuum, error);
}

int retention_apply(struct retention *retention, struct recording *recording, struct error *error) {
    struct file_usage usage;
    retention->has_more = retention->needs_sweep = false;
    int result = measure(recording->database, &usage, error)
                     ?: drop_blocks(retention, recording, &usage, error);
    /* If marks alone fill the file, they go too. */
    if (usage.used_bytes > retention->max_bytes && !retention->has_more &&
        retention->oldest_mark_ns < INT64_MAX)
        retention->horizon_ns = INT64_MAX;
    if (result == 0 &&
        (retention->oldest_mark_ns < retention->horizon_ns || retention->needs_sweep))
        result = drop_marks_and_runs(retention, recording, error)
                     ?: measure(recording->database, &usage, error);
    retention->is_over_size = usage.used_bytes > retention->max_bytes && !retention->has_more;
    return result ?: shrink_file(retention, recording->database, &usage, error);
}
