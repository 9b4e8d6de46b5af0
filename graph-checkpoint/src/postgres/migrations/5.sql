-- Format 5. A schema has a full-text index of messages, which searches fill and no step touches.

-- A writer of format 4 can no longer give its threads up.
DELETE FROM claims;

CREATE TABLE word_marks (thread bytea PRIMARY KEY, id bytea NOT NULL, mark bytea NOT NULL);
CREATE TABLE passages (
    thread bytea REFERENCES word_marks ON DELETE CASCADE, number bigint GENERATED ALWAYS AS IDENTITY,
    checkpoint bytea NOT NULL, words tsvector NOT NULL, PRIMARY KEY (thread, number)
);
CREATE INDEX passages_by_word ON passages USING gin (words);

CREATE FUNCTION remove_words_of_thread() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM word_marks WHERE thread = OLD.slot;
    RETURN NULL;
END $$;
CREATE TRIGGER words_erased AFTER DELETE ON threads FOR EACH ROW EXECUTE FUNCTION remove_words_of_thread();

-- `require_format` also waits for a change of key, and the lock on the thread for its deletion.
CREATE PROCEDURE add_words(
    my_format integer, its_id bytea, expected bytea, new_mark bytea, replaces boolean, places bytea[], texts text[],
    INOUT added boolean
) LANGUAGE plpgsql AS $$
DECLARE
    subject bytea := slot_of(its_id);
BEGIN
    PERFORM require_format(my_format);
    PERFORM FROM threads WHERE slot = subject AND NOT EXISTS (SELECT FROM encryption) FOR KEY SHARE;
    IF FOUND AND expected IS NULL THEN
        INSERT INTO word_marks VALUES (subject, its_id, new_mark) ON CONFLICT DO NOTHING;
    ELSIF FOUND THEN
        UPDATE word_marks SET mark = new_mark WHERE thread = subject AND mark = expected;
    END IF;
    added := FOUND;
    IF added AND replaces THEN
        DELETE FROM passages WHERE thread = subject;
    END IF;
    IF added THEN
        INSERT INTO passages (thread, checkpoint, words)
            SELECT subject, given.place, array_to_tsvector(string_to_array(given.body, ' '))
            FROM unnest(places, texts) AS given (place, body);
    END IF;
    COMMIT;
END $$;

CREATE PROCEDURE forget_words(my_format integer, its_id bytea) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM require_format(my_format);
    DELETE FROM word_marks WHERE thread = slot_of(its_id);
    COMMIT;
END $$;

-- Our connections turn bitmap scans off, and a GIN index has no other kind.
CREATE FUNCTION find_words(terms text) RETURNS TABLE (its_id bytea, place bytea) LANGUAGE plpgsql STABLE
SET enable_bitmapscan = on SET enable_sort = on SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    wanted tsquery := terms::tsquery;
BEGIN
    RETURN QUERY WITH hits AS MATERIALIZED (SELECT thread, number, checkpoint FROM passages WHERE words @@ wanted)
        SELECT (SELECT id FROM word_marks WHERE thread = firsts.thread), firsts.checkpoint
        FROM (SELECT DISTINCT ON (thread) thread, checkpoint FROM hits ORDER BY thread, number) AS firsts;
END $$;

-- These two are as in format 2, but for the format that they accept.
CREATE OR REPLACE PROCEDURE keep_items(thread bytea, places bytea[], versions bigint[], INOUT missed bigint[])
LANGUAGE plpgsql AS $$
DECLARE
    me bigint := reader_of(thread);
BEGIN
    PERFORM require_format(5);
    WITH latest AS (
        SELECT items.version, slot, items.place, created, updated, checksum
        FROM unnest(places, versions) AS given (place, version)
            JOIN items ON slot = slot_of(given.place) AND items.version = given.version
        WHERE NOT EXISTS (SELECT FROM kept_items WHERE version = given.version)
        FOR SHARE OF items SKIP LOCKED
    ) INSERT INTO kept_items SELECT * FROM latest ORDER BY version ON CONFLICT DO NOTHING;
    INSERT INTO item_reads SELECT version, me FROM kept_items WHERE version = ANY (versions)
        AND NOT EXISTS (SELECT FROM item_reads WHERE version = kept_items.version AND reader = me)
        ORDER BY version ON CONFLICT DO NOTHING;
    missed := ARRAY(SELECT unnest(versions) EXCEPT SELECT version FROM kept_items WHERE version = ANY (versions));
    COMMIT;
END $$;

CREATE OR REPLACE PROCEDURE keep_replaced_item(
    thread bytea, its_place bytea, its_version bigint, its_created bigint, its_updated bigint, its_checksum bigint,
    its_value bytea
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM require_format(5);
    PERFORM FROM items WHERE slot = slot_of(its_place) AND created = its_created FOR KEY SHARE;
    IF FOUND THEN
        INSERT INTO kept_items
            VALUES (its_version, slot_of(its_place), its_place, its_created, its_updated, its_checksum, its_value)
            ON CONFLICT DO NOTHING;
        INSERT INTO item_reads VALUES (its_version, reader_of(thread)) ON CONFLICT DO NOTHING;
    END IF;
    COMMIT;
END $$;
