-- Foreign keys are off here, so dropping a table deletes nothing that refers to it.

ALTER TABLE threads ADD source TEXT NOT NULL DEFAULT '';     -- its project; empty for the desk's workspace
ALTER TABLE threads ADD checkout TEXT NOT NULL DEFAULT '';   -- its own clone of that, if it has one
ALTER TABLE threads ADD model TEXT NOT NULL DEFAULT '';
ALTER TABLE threads ADD fork_of TEXT NOT NULL DEFAULT '';    -- the desk session that it continues

CREATE TABLE new_requests (
    id INTEGER PRIMARY KEY AUTOINCREMENT, thread INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    key TEXT NOT NULL,                      -- names the mail's content, and the run's folders
    uidvalidity INTEGER, uid INTEGER, message_id TEXT,  -- the origin is a mail,
    task TEXT, due REAL,                                -- or a task, or with neither a command at the desk
    received REAL NOT NULL, sender TEXT NOT NULL, subject TEXT NOT NULL,
    word TEXT NOT NULL,                     -- one that we act on ourselves, or empty
    state TEXT NOT NULL, started REAL, stopped INTEGER NOT NULL DEFAULT 0,
    wait_reason TEXT, not_before REAL NOT NULL DEFAULT 0, paused_since REAL,
    pauses INTEGER NOT NULL DEFAULT 0, interruptions INTEGER NOT NULL DEFAULT 0,
    told TEXT NOT NULL DEFAULT '',          -- which notices the sender has had
    steers INTEGER,                         -- the request whose run it has joined
    taken INTEGER NOT NULL DEFAULT 0,       -- that run's agent has it
    lock TEXT,                              -- the folder whose lock its run has, or waits for
    seconds REAL NOT NULL DEFAULT 0, cost REAL,
    spans TEXT NOT NULL DEFAULT '[]',       -- JSON: checkpoints before and after each stretch of changes
    undone TEXT NOT NULL DEFAULT '[]',      -- JSON: the same of its undo, for a redo
    results TEXT                            -- JSON: what came of the actions that it approved
);
INSERT INTO new_requests (
    id, thread, key, uidvalidity, uid, message_id, received, sender, subject, word, state, started, stopped,
    wait_reason, not_before, paused_since, pauses, interruptions, told, seconds, cost, spans, results
) SELECT
    id, thread, key, uidvalidity, uid, message_id, received, sender, subject, word, state, started, stopped,
    CASE why_waiting
        WHEN 'the hourly limit' THEN 'hourly_limit' WHEN 'the network or the API' THEN 'outage'
        WHEN 'the agent''s login' THEN 'login' WHEN 'the usage limit' THEN 'usage_limit'
    END,
    not_before, paused_since, pauses, interruptions,
    replace(replace(told, 'LOGGED_OUT', 'login'), 'LIMITED', 'usage_limit'), seconds, cost,
    (
        SELECT json_group_array(json_object(
            'before', json_extract(value, '$[0]'), 'after', json_extract(value, '$[1]')
        )) FROM json_each(spans)
    ),
    iif(results IS NULL, NULL, (
        SELECT json_group_array(json_object(
            'number', json_extract(value, '$[0]'), 'text', json_extract(value, '$[1]'),
            'state', json_extract(value, '$[2]'), 'output', json_extract(value, '$[3]')
        )) FROM json_each(results)
    ))
FROM requests;

CREATE TABLE held (                         -- each action that was held, and what became of it
    id INTEGER PRIMARY KEY AUTOINCREMENT, thread INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    number INTEGER NOT NULL, since REAL NOT NULL, state TEXT NOT NULL,
    action TEXT NOT NULL,                   -- JSON
    approval INTEGER                        -- the first that showed it
);
CREATE INDEX held_by_thread ON held (thread, state);
CREATE INDEX held_by_state ON held (state);
CREATE TABLE approvals (                    -- each mail that showed the owner a list
    id INTEGER PRIMARY KEY AUTOINCREMENT, thread INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    code TEXT NOT NULL, message_id TEXT NOT NULL, created REAL NOT NULL,
    shown TEXT NOT NULL,                    -- JSON: held ids, with each action as it was shown
    changes_until REAL NOT NULL,            -- what runs had changed by then was shown too
    takes_yes INTEGER NOT NULL DEFAULT 0, excused TEXT NOT NULL DEFAULT ''
);
CREATE INDEX approvals_by_thread ON approvals (thread);
CREATE INDEX approvals_by_code ON approvals (code);
CREATE INDEX approvals_by_mail ON approvals (message_id);
INSERT INTO held (thread, number, since, state, action, approval)
SELECT thread, key + 1, created, replace(replace(state, 'open', 'waiting'), 'replaced', 'withdrawn'), value, l.id
FROM lists l, json_each(actions) ORDER BY l.id, key;
INSERT INTO approvals (id, thread, code, message_id, created, changes_until, shown)
SELECT id, thread, code, message_id, created, created, (
    SELECT json_group_array(json_object('id', id, 'action', json(action))) FROM held
    WHERE thread = lists.thread AND approval = lists.id
) FROM lists;
-- What a run had held before it paused comes after its thread's open list.
INSERT INTO held (thread, number, since, state, action)
SELECT r.thread, e.key + 1 + (SELECT count(*) FROM held h WHERE h.thread = r.thread AND h.state = 'waiting'),
    r.started, 'waiting', e.value
FROM requests r, json_each(r.held) e WHERE r.state IN ('waiting', 'running') AND NOT r.stopped AND NOT EXISTS (
    SELECT 1 FROM held h WHERE h.thread = r.thread AND h.state = 'waiting'
    AND json_extract(h.action, '$.text') = json_extract(e.value, '$.text')
) ORDER BY r.id, e.key;
DROP TABLE lists;

-- Ids are never used again, also not those of rows that were pruned.
DELETE FROM sqlite_sequence WHERE name = 'new_requests';
UPDATE sqlite_sequence SET name = 'new_requests' WHERE name = 'requests';
DROP TABLE requests;
ALTER TABLE new_requests RENAME TO requests;
CREATE INDEX requests_by_state ON requests (state);
CREATE INDEX requests_by_thread ON requests (thread);
CREATE INDEX requests_by_start ON requests (started);
CREATE INDEX requests_with_changes ON requests (id) WHERE spans != '[]';

ALTER TABLE texts RENAME mail TO contents;
UPDATE texts SET contents = json_remove(
    json_set(contents, '$.approval', json_extract(contents, '$.held_list')), '$.held_list'
);
ALTER TABLE texts ADD changes TEXT NOT NULL DEFAULT '';      -- as the answer listed them
ALTER TABLE texts ADD diff TEXT NOT NULL DEFAULT '';         -- its start

ALTER TABLE letters RENAME TO outgoing;
ALTER TABLE letter_bytes RENAME TO outgoing_bytes;
ALTER TABLE outgoing_bytes RENAME letter TO outgoing;
DROP INDEX letters_by_state;
DROP INDEX letters_by_request;
CREATE INDEX outgoing_by_state ON outgoing (state);
CREATE INDEX outgoing_by_request ON outgoing (request);
CREATE TABLE outgoing_texts (               -- to tell our own words from the sender's in a quote
    outgoing INTEGER PRIMARY KEY REFERENCES outgoing ON DELETE CASCADE, subject TEXT NOT NULL, text TEXT NOT NULL
);

CREATE TABLE endings (                      -- what stood last in a sender's requests: perhaps their signature
    sender TEXT NOT NULL, thread INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE, text TEXT NOT NULL,
    UNIQUE (thread, sender, text)
);
CREATE TABLE buttons (
    code TEXT PRIMARY KEY, word TEXT NOT NULL, recipient TEXT NOT NULL, subject TEXT NOT NULL,
    request INTEGER NOT NULL REFERENCES requests ON DELETE CASCADE,
    message_id TEXT NOT NULL,               -- of the mail that has the button
    used INTEGER NOT NULL DEFAULT 0, excused TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX buttons_by_request ON buttons (request);
CREATE TABLE grants (
    id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, pattern TEXT NOT NULL, meaning TEXT NOT NULL,
    sender TEXT NOT NULL, desk TEXT NOT NULL,
    thread INTEGER REFERENCES threads ON DELETE CASCADE      -- none: it stands
);

ALTER TABLE events ADD request INTEGER;
ALTER TABLE events ADD quiet INTEGER NOT NULL DEFAULT 0;     -- an ignored mail that wanted no answer
UPDATE events SET quiet = 1 WHERE detail = 'automatic: a reaction or a read receipt';
CREATE INDEX requests_by_uid ON requests (uid);
UPDATE events SET request = (
    SELECT max(id) FROM requests r WHERE r.uid = events.uid AND r.sender = events.sender AND received <= time
) WHERE uid IS NOT NULL AND kind NOT IN ('ignored', 'deferred', 'left');
CREATE INDEX events_by_request ON events (request);

CREATE TABLE schedules (                    -- where each entry of schedules.toml stands
    name TEXT PRIMARY KEY, digest TEXT NOT NULL,    -- of the entry; empty while it is bad
    cron TEXT NOT NULL, timezone TEXT NOT NULL,     -- as they last were good
    since REAL NOT NULL, due REAL NOT NULL, -- all times up to the one are accounted for; the other is next
    missed INTEGER NOT NULL,                -- times that no mail has told of yet
    failures INTEGER NOT NULL,              -- in a row
    ran REAL, result TEXT NOT NULL, cost REAL       -- of its latest run
) WITHOUT ROWID;
CREATE TABLE follow_ups (                   -- until each becomes a request
    id INTEGER PRIMARY KEY AUTOINCREMENT, thread INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    due REAL NOT NULL, prompt TEXT NOT NULL, UNIQUE (thread, prompt)
);
