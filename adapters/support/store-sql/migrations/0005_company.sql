-- Null for a task that an earlier release made.
ALTER TABLE tasks ADD COLUMN started_at bigint;

CREATE TABLE people (
    tenant       {text} NOT NULL,
    subject      {text} NOT NULL,
    suspended_at bigint,
    suspended_by {text},
    PRIMARY KEY (tenant, subject)
);
CREATE INDEX people_suspended ON people (suspended_at) WHERE suspended_at IS NOT NULL;

-- The groups that each person's credential last named, and each of her actors'.
CREATE TABLE memberships (
    tenant      {text} NOT NULL,
    subject     {text} NOT NULL,
    owner       uuid   NOT NULL,            -- a digest of the owner key
    group_names text   NOT NULL,            -- in JSON
    PRIMARY KEY (tenant, subject, owner)
);

-- One sum for each person, day, agent and set of groups. Days are counted from the epoch, in UTC.
CREATE TABLE usage (
    tenant        {text} NOT NULL,
    subject       {text} NOT NULL,
    day           bigint NOT NULL,
    kind          uuid   NOT NULL,          -- a digest of the next two
    agent         {text} NOT NULL,
    group_names   {text} NOT NULL,
    turns         bigint NOT NULL,
    input_tokens  bigint NOT NULL,
    output_tokens bigint NOT NULL,
    nanos         bigint NOT NULL,          -- the cost, in billionths
    PRIMARY KEY (tenant, subject, day, kind)
);
CREATE INDEX usage_by_day ON usage (day);

-- Requests to models that are under way, each with the row of usage that it is expected to add.
CREATE TABLE reservations (
    id            uuid   NOT NULL PRIMARY KEY,
    tenant        {text} NOT NULL,
    subject       {text} NOT NULL,
    day           bigint NOT NULL,
    kind          uuid   NOT NULL,
    agent         {text} NOT NULL,
    group_names   {text} NOT NULL,
    turns         bigint NOT NULL,
    input_tokens  bigint NOT NULL,
    output_tokens bigint NOT NULL,
    nanos         bigint NOT NULL,
    held_tokens   bigint NOT NULL,          -- what is kept from her other requests
    held_nanos    bigint NOT NULL,
    lapses_at     bigint NOT NULL
);
CREATE INDEX reservations_by_person ON reservations (tenant, subject);

CREATE TABLE audit (
    tenant     {text} NOT NULL,
    subject    {text} NOT NULL,
    actor      {text} NOT NULL,
    at         bigint NOT NULL,
    id         uuid   NOT NULL,
    by_subject {text},
    by_actor   {text},
    deed       text   NOT NULL,
    PRIMARY KEY (tenant, at, id)
);
CREATE INDEX audit_by_subject ON audit (tenant, subject, at, id);
CREATE INDEX audit_by_age ON audit (at);

CREATE TABLE secrets (
    key           uuid   NOT NULL PRIMARY KEY,
    tenant        {text} NOT NULL,
    subject       {text} NOT NULL,
    actor         {text} NOT NULL,
    sealed        text   NOT NULL,
    expires_at    bigint NOT NULL,
    claimed_until bigint NOT NULL           -- while one replica renews it
);
CREATE INDEX secrets_by_owner ON secrets (tenant, subject);
CREATE INDEX secrets_by_expiry ON secrets (expires_at);
