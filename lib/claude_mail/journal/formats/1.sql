-- Released. Never change this file: new journals are built by it too, and then migrated.
CREATE TABLE threads (
    id INTEGER PRIMARY KEY AUTOINCREMENT, sender TEXT NOT NULL, desk TEXT NOT NULL, touched REAL NOT NULL,
    key TEXT NOT NULL,                      -- its first request's; names its folder
    session TEXT NOT NULL DEFAULT '',
    cost REAL NOT NULL DEFAULT 0,           -- of the session so far
    news TEXT NOT NULL DEFAULT ''           -- for the session's next turn
);
CREATE TABLE message_ids (                  -- by which a sender's next mail finds its thread
    message_id TEXT NOT NULL, sender TEXT NOT NULL,
    thread INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    PRIMARY KEY (message_id, sender)
) WITHOUT ROWID;
CREATE INDEX message_ids_by_thread ON message_ids (thread);
CREATE TABLE requests (
    id INTEGER PRIMARY KEY AUTOINCREMENT, thread INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    key TEXT NOT NULL,                      -- names the mail's content, and the run's folders
    uidvalidity INTEGER NOT NULL, uid INTEGER NOT NULL, received REAL NOT NULL,
    sender TEXT NOT NULL, subject TEXT NOT NULL, message_id TEXT NOT NULL,
    word TEXT NOT NULL,                     -- go, no, stop, status, undo, or empty
    state TEXT NOT NULL DEFAULT 'waiting',  -- running, done (answer stored), closed (mail marked)
    started REAL, not_before REAL NOT NULL DEFAULT 0, paused_since REAL,
    why_waiting TEXT NOT NULL DEFAULT '',
    told TEXT NOT NULL DEFAULT '',          -- which notices the sender has had
    pauses INTEGER NOT NULL DEFAULT 0, interruptions INTEGER NOT NULL DEFAULT 0,
    stopped INTEGER NOT NULL DEFAULT 0,
    seconds REAL NOT NULL DEFAULT 0, cost REAL,
    spans TEXT NOT NULL DEFAULT '[]',       -- JSON: checkpoints before and after each stretch of changes
    held TEXT NOT NULL DEFAULT '[]',        -- JSON: actions held so far
    results TEXT                            -- JSON: what came of the actions that this mail approved
);
CREATE TABLE texts (                        -- apart, since a request's row is rewritten at each step
    id INTEGER PRIMARY KEY REFERENCES requests ON DELETE CASCADE,
    mail TEXT NOT NULL,                     -- JSON: what was read from the mail
    answer TEXT NOT NULL DEFAULT ''
);
CREATE INDEX requests_by_state ON requests (state);
CREATE INDEX requests_by_thread ON requests (thread);
CREATE INDEX requests_by_start ON requests (started);
CREATE TABLE letters (                      -- what we send
    id INTEGER PRIMARY KEY AUTOINCREMENT, request INTEGER NOT NULL REFERENCES requests ON DELETE CASCADE,
    kind TEXT NOT NULL,                     -- answer, notice
    recipient TEXT NOT NULL, message_id TEXT NOT NULL UNIQUE, created REAL NOT NULL,
    state TEXT NOT NULL,                    -- unsent, sent, refused, draft, filed
    tries INTEGER NOT NULL DEFAULT 0, not_before REAL NOT NULL DEFAULT 0, error TEXT NOT NULL DEFAULT ''
);
CREATE INDEX letters_by_state ON letters (state);
CREATE INDEX letters_by_request ON letters (request);
CREATE TABLE letter_bytes (                 -- until the letter is filed
    letter INTEGER PRIMARY KEY REFERENCES letters ON DELETE CASCADE, raw BLOB NOT NULL
);
CREATE TABLE lists (                        -- held actions, as they were mailed to the owner
    id INTEGER PRIMARY KEY AUTOINCREMENT, thread INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
    code TEXT NOT NULL, message_id TEXT NOT NULL, created REAL NOT NULL,
    actions TEXT NOT NULL,                  -- JSON
    state TEXT NOT NULL DEFAULT 'open'      -- used, refused, replaced, stopped
);
CREATE INDEX lists_by_thread ON lists (thread);
CREATE TABLE seen (                         -- against replays
    digest TEXT PRIMARY KEY, request INTEGER NOT NULL, time REAL NOT NULL
) WITHOUT ROWID;
CREATE TABLE skipped (                      -- unseen mail that is deferred, or left for a person
    uidvalidity INTEGER NOT NULL, uid INTEGER NOT NULL, since REAL NOT NULL, tries INTEGER NOT NULL,
    not_before REAL,                        -- none: left
    PRIMARY KEY (uidvalidity, uid)
) WITHOUT ROWID;
CREATE TABLE events (                       -- each mail's fate, each decision, each agent's action
    id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, kind TEXT NOT NULL, detail TEXT NOT NULL,
    sender TEXT NOT NULL, subject TEXT NOT NULL, uid INTEGER, lock TEXT NOT NULL, trust TEXT NOT NULL,
    agent TEXT NOT NULL
);
CREATE INDEX events_by_kind ON events (kind, sender, time);
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL, expires REAL) WITHOUT ROWID;
