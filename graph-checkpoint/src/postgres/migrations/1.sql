-- Format 1. Ids and JSON are UTF-8 in `bytea`, which holds NUL, sorts bytewise and ignores the database's encoding.

-- An index cannot hold a long value, so rows are filed under a slot: the id itself, unless it is long.
CREATE FUNCTION slot_of(id bytea) RETURNS bytea LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN length(id) <= 512 THEN id ELSE substr(id, 1, 512) || sha256(id) END
$$;

CREATE TABLE threads (
    slot bytea PRIMARY KEY, id bytea NOT NULL, last bigint NOT NULL, labelled bigint NOT NULL,
    checksum bigint NOT NULL, record bytea NOT NULL
);
CREATE INDEX threads_in_order ON threads (substr(id, 1, 512));
CREATE TABLE labels (
    thread bytea, slot bytea, checksum bigint NOT NULL, body bytea NOT NULL, PRIMARY KEY (thread, slot)
);
CREATE TABLE runs (
    thread bytea, number bigint, checksum bigint NOT NULL, record bytea NOT NULL, PRIMARY KEY (thread, number)
);
CREATE TABLE lanes (
    lane bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, thread bytea NOT NULL, slot bytea NOT NULL,
    namespace bytea NOT NULL, UNIQUE (thread, slot)
);
CREATE TABLE entries (
    lane bigint, number bigint, parent bigint, checksum bigint NOT NULL, checkpoint boolean NOT NULL,
    body bytea NOT NULL, PRIMARY KEY (lane, number)
);
CREATE TABLE shapes (slot bytea PRIMARY KEY, body bytea NOT NULL);
CREATE TABLE claims (
    thread bytea PRIMARY KEY, owner bigint NOT NULL, epoch bigint NOT NULL, since timestamptz NOT NULL
);
CREATE TABLE receipts (
    owner bigint, line bigint, number bigint, refused bigint[] NOT NULL, issued timestamptz NOT NULL,
    PRIMARY KEY (owner, line, number)
);
CREATE TABLE items (
    slot bytea PRIMARY KEY, place bytea NOT NULL, version bigint GENERATED ALWAYS AS IDENTITY,
    created bigint NOT NULL, updated bigint NOT NULL, checksum bigint NOT NULL, value bytea NOT NULL
);
CREATE INDEX items_in_order ON items (substr(place, 1, 512));

-- A crash empties the table, but must not take the numbers back.
CREATE SEQUENCE message_numbers;
CREATE UNLOGGED TABLE messages (
    topic bytea, number bigint, expires timestamptz NOT NULL, body bytea NOT NULL, PRIMARY KEY (topic, number)
);
CREATE INDEX messages_by_expiry ON messages (expires);

-- The highest number in a thread's root log, or -1.
CREATE FUNCTION last_of(of_thread bytea) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT number FROM entries
        WHERE lane = (SELECT lane FROM lanes WHERE thread = of_thread AND slot = '') ORDER BY number DESC LIMIT 1), -1);
END $$;

-- A live owner holds the advisory lock of its number. A restart of the server drops all locks, so the owners of
-- older claims have a moment to come back.
CREATE FUNCTION is_live(owner bigint, since timestamptz) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN since < pg_postmaster_start_time() AND clock_timestamp() < pg_postmaster_start_time() + interval '5 s'
        OR EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1
            AND classid::bigint = owner >> 32 AND objid::bigint = owner & 4294967295);
END $$;

-- Carries out a list of operations in one transaction, and gives the places of those that it refused.
--
-- It commits by itself. The implicit transaction of a statement would last until the client's next message, and a
-- client that froze just then would keep its locks.
--
-- An operation has a kind, a name, a body and three numbers; `writes.rs` says what they are for each kind.
--
-- The calls of a line are numbered. A repeated call gets the first one's answer, and a late one does nothing.
CREATE PROCEDURE save(
    me bigint, my_line bigint, my_number bigint,
    kinds text[], names bytea[], bodies bytea[], xs bigint[], ys bigint[], zs bigint[], INOUT refusals bigint[]
) LANGUAGE plpgsql AS $$
DECLARE
    op record;
    seen bigint;
    subject bytea;      -- The slot that the last opening operation named.
    accepted boolean;   -- Whether that operation went ahead; if not, those that follow it are skipped.
    log_lane bigint;
    log_name bytea;
    new_shapes bigint[] := '{}';
    now_ms bigint := floor(extract(epoch FROM clock_timestamp()) * 1000);
BEGIN
    PERFORM pg_advisory_xact_lock(me # (my_line + 1));
    SELECT number, refused INTO seen, refusals FROM receipts
        WHERE owner = me AND line = my_line ORDER BY number DESC LIMIT 1;
    IF seen IS NULL OR seen < my_number THEN
        -- Not an update: while a long transaction is open, each would have to pass all earlier versions of the row.
        DELETE FROM receipts WHERE owner = me AND line = my_line AND number = seen;
        refusals := '{}';
        FOR op IN SELECT * FROM unnest(kinds, names, bodies, xs, ys, zs) WITH ORDINALITY
            AS given (kind, name, body, x, y, z, place)
        LOOP
            IF op.kind LIKE 'open %' THEN
                subject := slot_of(op.name);
                log_name := NULL;
                CASE op.kind
                WHEN 'open commit' THEN
                    PERFORM FROM claims WHERE thread = subject AND owner = me AND epoch = op.x FOR NO KEY UPDATE;
                WHEN 'open claim' THEN
                    INSERT INTO claims VALUES (subject, me, op.x, now())
                        ON CONFLICT (thread) DO UPDATE SET owner = me, epoch = op.x, since = now()
                        WHERE CASE WHEN op.y = 1 THEN true WHEN claims.owner = me THEN false
                            ELSE NOT is_live(claims.owner, claims.since) END;
                WHEN 'open labels' THEN
                    UPDATE threads SET labelled = greatest(labelled, op.x) WHERE slot = subject;
                WHEN 'open put' THEN
                    INSERT INTO items VALUES (subject, op.name, DEFAULT, now_ms, now_ms, op.y, op.body)
                        ON CONFLICT (slot) DO UPDATE
                        SET version = DEFAULT, updated = now_ms, checksum = op.y, value = op.body;
                WHEN 'open create' THEN
                    INSERT INTO items VALUES (subject, op.name, DEFAULT, now_ms, now_ms, op.y, op.body)
                        ON CONFLICT DO NOTHING;
                WHEN 'open replace' THEN
                    UPDATE items SET version = DEFAULT, updated = now_ms, checksum = op.y, value = op.body
                        WHERE slot = subject AND version = op.x;
                WHEN 'open delete' THEN
                    DELETE FROM items WHERE slot = subject AND version = coalesce(op.x, version);
                WHEN 'open absent' THEN
                    PERFORM WHERE NOT EXISTS (SELECT FROM items WHERE slot = subject);
                WHEN 'open topic' THEN
                    -- Held until the commit, so that a topic's messages appear in the order of their numbers.
                    PERFORM pg_advisory_xact_lock(hashtext(current_schema()), op.x::integer);
                END CASE;
                accepted := FOUND;
                IF NOT accepted THEN
                    refusals := refusals || op.place;
                END IF;
                CONTINUE;
            END IF;
            CONTINUE WHEN NOT accepted;

            IF op.kind IN ('entry', 'remove entries', 'remove empty lane') AND log_name IS DISTINCT FROM op.name THEN
                log_name := op.name;
                SELECT lane INTO log_lane FROM lanes WHERE thread = subject AND slot = slot_of(op.name);
            END IF;
            CASE op.kind
            WHEN 'entry' THEN
                IF log_lane IS NULL THEN
                    INSERT INTO lanes VALUES (DEFAULT, subject, slot_of(op.name), op.name) RETURNING lane INTO log_lane;
                END IF;
                -- `z` is the checksum, plus 2^32 for a checkpoint.
                INSERT INTO entries VALUES (log_lane, op.x, op.y, op.z & 4294967295, op.z >> 32 = 1, op.body)
                    ON CONFLICT DO NOTHING;
                IF NOT FOUND THEN
                    RAISE 'an entry''s number is taken' USING ERRCODE = 'DG001', DETAIL = op.place;
                END IF;
            WHEN 'remove entries' THEN
                DELETE FROM entries WHERE lane = log_lane AND number BETWEEN op.x AND op.y;
            WHEN 'remove empty lane' THEN
                DELETE FROM lanes WHERE lane = log_lane AND NOT EXISTS (SELECT FROM entries WHERE lane = log_lane);
                log_name := NULL;
            WHEN 'thread' THEN
                INSERT INTO threads VALUES (subject, op.name, -1, 0, op.x, op.body)
                    ON CONFLICT (slot) DO UPDATE SET labelled = 0, checksum = op.x, record = op.body;
            WHEN 'label' THEN
                INSERT INTO labels VALUES (subject, slot_of(op.name), op.x, op.body)
                    ON CONFLICT (thread, slot) DO UPDATE SET checksum = op.x, body = op.body
                    WHERE (labels.checksum, labels.body) <> (op.x, op.body);
            WHEN 'run' THEN
                INSERT INTO runs VALUES (subject, op.x, op.y, op.body)
                    ON CONFLICT (thread, number) DO UPDATE SET checksum = op.y, record = op.body;
            WHEN 'shape' THEN
                new_shapes := new_shapes || op.place;
            WHEN 'raise last' THEN
                UPDATE threads SET last = greatest(last, last_of(subject)) WHERE slot = subject;
            WHEN 'reset last' THEN
                UPDATE threads SET last = last_of(subject) WHERE slot = subject;
            WHEN 'release' THEN
                DELETE FROM claims WHERE thread = subject;
            WHEN 'message' THEN
                INSERT INTO messages
                    VALUES (subject, nextval('message_numbers'), now() + op.x * interval '1 ms', op.body);
            WHEN 'remove run' THEN
                DELETE FROM runs WHERE thread = subject AND number = op.x;
            WHEN 'erase' THEN
                DELETE FROM threads WHERE slot = subject;
                DELETE FROM labels WHERE thread = subject;
                DELETE FROM runs WHERE thread = subject;
                DELETE FROM entries WHERE lane = ANY (ARRAY(SELECT lane FROM lanes WHERE thread = subject));
                DELETE FROM lanes WHERE thread = subject;
            END CASE;
        END LOOP;
        -- All threads share the shapes. Last and in order, they cannot be part of a deadlock.
        IF new_shapes <> '{}' THEN
            INSERT INTO shapes SELECT slot_of(names[place]), bodies[place] FROM unnest(new_shapes) AS place
                ORDER BY 1, place ON CONFLICT DO NOTHING;
        END IF;
        INSERT INTO receipts VALUES (me, my_line, my_number, refusals, now());
    END IF;
    COMMIT;

    -- A transaction that notifies commits under a lock of the whole server, so this one has no disk to wait for.
    IF 'open topic' = ANY (kinds) THEN
        SET LOCAL synchronous_commit = off;
        PERFORM pg_notify(current_schema(), x::text) FROM unnest(kinds, xs) AS given (kind, x) WHERE kind = 'open topic';
        PERFORM expire_messages(100 + 2 * cardinality(kinds));
        COMMIT;
    END IF;
END $$;

CREATE FUNCTION expire_messages(most bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM messages WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM messages WHERE expires < now() ORDER BY expires LIMIT most FOR UPDATE SKIP LOCKED));
END $$;

-- Clears away what owners left a day ago or more. One that has only just gone may be reconnecting.
CREATE PROCEDURE sweep() LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM receipts WHERE ctid = ANY (ARRAY(SELECT ctid FROM receipts
        WHERE CASE WHEN issued < now() - interval '1 day' THEN NOT is_live(owner, issued) END FOR UPDATE SKIP LOCKED));
    DELETE FROM claims WHERE ctid = ANY (ARRAY(SELECT ctid FROM claims
        WHERE CASE WHEN owner NOT IN (SELECT owner FROM receipts) THEN NOT is_live(owner, since) END
        FOR UPDATE SKIP LOCKED));
    PERFORM expire_messages(10000);
    COMMIT;
END $$;

-- Null while a thread is held, and otherwise a value that any write changes.
CREATE FUNCTION quiet_mark(me bigint) RETURNS bytea LANGUAGE sql AS $$
    SELECT sha256(coalesce(string_agg(int8send(owner) || int8send(line) || int8send(number), ''
        ORDER BY owner, line), ''))
    FROM receipts HAVING NOT EXISTS (SELECT FROM claims WHERE owner = me OR is_live(owner, since))
$$;

-- Removes shapes that were found unused, provided that nothing has been written since `mark`.
CREATE PROCEDURE remove_shapes(me bigint, mark bytea, unused bytea[]) LANGUAGE plpgsql AS $$
BEGIN
    -- Every write starts with this table, so none is under way once the lock is had.
    LOCK TABLE receipts IN SHARE ROW EXCLUSIVE MODE;
    IF quiet_mark(me) = mark THEN
        -- An owner that only seemed dead might come back and count on its shapes.
        DELETE FROM claims;
        DELETE FROM shapes WHERE slot = ANY (unused);
    END IF;
    COMMIT;
END $$;
