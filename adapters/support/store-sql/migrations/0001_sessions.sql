-- Times are microseconds since the Unix epoch. An empty actor is the person.
-- A `record` is the core's value as JSON; the columns beside it exist to be searched.

CREATE TABLE sessions (
    key        uuid   NOT NULL PRIMARY KEY, -- never reused, unlike the context id
    tenant     {text} NOT NULL,
    subject    {text} NOT NULL,
    actor      {text} NOT NULL,
    agent      {text} NOT NULL,
    context_id {text} NOT NULL,
    cwd        {text} NOT NULL,
    turns      bigint NOT NULL,             -- also the version that admissions compare
    active_at  bigint NOT NULL,
    memo       text,
    record     text   NOT NULL
);
CREATE UNIQUE INDEX sessions_by_context ON sessions (tenant, context_id);
CREATE INDEX sessions_by_activity ON sessions (tenant, subject, agent, active_at, key);
CREATE INDEX sessions_by_age ON sessions (active_at);

CREATE TABLE tasks (
    session     uuid   NOT NULL,            -- a refusal's names no session
    first_turn  bigint NOT NULL,
    tenant      {text} NOT NULL,
    subject     {text} NOT NULL,
    actor       {text} NOT NULL,
    agent       {text} NOT NULL,
    id          uuid   NOT NULL,
    context_id  {text} NOT NULL,
    fingerprint bytea,
    state       {text} NOT NULL,
    status_at   bigint NOT NULL,
    turn        bigint NOT NULL,
    revision    bigint NOT NULL,
    lease_until bigint,                     -- set while the task has a place in its session
    expires_at  bigint,
    record      text   NOT NULL,
    PRIMARY KEY (session, first_turn)
);
-- The actor is left out of indexes: three names of 256 characters can pass Postgres's row limit.
CREATE INDEX tasks_by_id ON tasks (tenant, subject, id);
-- With the expiry in it, a person's tasks are counted from this index alone.
CREATE INDEX tasks_by_status ON tasks (tenant, subject, agent, status_at, id, expires_at);
CREATE INDEX tasks_waiting ON tasks (tenant, subject, agent, status_at, id) WHERE state = 'input-required';
CREATE UNIQUE INDEX tasks_by_fingerprint ON tasks (fingerprint);
CREATE INDEX tasks_leased ON tasks (session) WHERE lease_until IS NOT NULL;
CREATE INDEX tasks_by_expiry ON tasks (expires_at) WHERE expires_at IS NOT NULL;

-- Tasks' logs, a row for each write. In turn order they are the session's history.
CREATE TABLE segments (
    session    uuid   NOT NULL,
    turn       bigint NOT NULL,
    log_end    bigint NOT NULL,
    first_turn bigint NOT NULL,
    events     text   NOT NULL,
    PRIMARY KEY (session, turn, log_end)
);
