-- The hub. Its ids are never reused and sort by age.
-- A transaction locks channels, then identities, then tasks, each in the order of their ids.

-- Posts update these rows, so what only the directory shows is kept apart, in hub_profiles.
CREATE TABLE hub_identities (
    id          uuid   NOT NULL PRIMARY KEY,
    tenant      {text} NOT NULL,
    name        {text} NOT NULL,
    subject     {text} NOT NULL,
    actor       {text} NOT NULL,
    endpoint    uuid   NOT NULL,            -- all zeros while it is not bound
    inbox_end   bigint NOT NULL,
    pending     bigint NOT NULL,
    refilled_at bigint NOT NULL,
    rule        text   NOT NULL
);
CREATE UNIQUE INDEX hub_identities_by_name ON hub_identities (tenant, name);
CREATE UNIQUE INDEX hub_identities_by_age ON hub_identities (tenant, id);
CREATE INDEX hub_identities_by_subject ON hub_identities (subject, tenant);
CREATE INDEX hub_identities_by_endpoint ON hub_identities (endpoint, tenant);

CREATE TABLE hub_profiles (
    id       uuid NOT NULL PRIMARY KEY,
    passport text NOT NULL,
    resume   text NOT NULL,
    skill    text NOT NULL                  -- JSON, since text cannot hold NUL
);

-- The tasks that a resume has counted.
CREATE TABLE hub_observations (
    agent      uuid   NOT NULL,
    task       {text} NOT NULL,
    counted_at bigint NOT NULL,
    PRIMARY KEY (agent, task)
);
CREATE INDEX hub_observations_by_age ON hub_observations (counted_at);

CREATE TABLE hub_channels (
    id       uuid   NOT NULL PRIMARY KEY,
    tenant   {text} NOT NULL,               -- empty, so in no tenant, while it is being deleted
    creator  uuid   NOT NULL,
    speaker  uuid,
    due_at   bigint,
    ended_at bigint,
    course   text   NOT NULL,
    terms    text   NOT NULL
);
CREATE INDEX hub_channels_live ON hub_channels (creator) WHERE ended_at IS NULL;
CREATE INDEX hub_channels_due ON hub_channels (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX hub_channels_ended ON hub_channels (ended_at) WHERE ended_at IS NOT NULL;

CREATE TABLE hub_participants (
    agent   uuid NOT NULL,
    channel uuid NOT NULL,
    PRIMARY KEY (agent, channel)
);
CREATE INDEX hub_participants_by_channel ON hub_participants (channel);

CREATE TABLE hub_envelopes (
    channel     uuid   NOT NULL,
    place       bigint NOT NULL,
    id          uuid   NOT NULL,
    author      {text},                     -- the subject behind the sender
    idempotency bytea,                      -- digests, each of channel, sender and text
    cause       bytea,
    size        bigint NOT NULL,
    record      text   NOT NULL,
    PRIMARY KEY (channel, place)
);
CREATE UNIQUE INDEX hub_envelopes_by_key ON hub_envelopes (idempotency) WHERE idempotency IS NOT NULL;
CREATE INDEX hub_envelopes_by_cause ON hub_envelopes (cause, place) WHERE cause IS NOT NULL;

-- What each identity has yet to acknowledge. A number is taken under the identity's lock, so
-- numbers become visible in order.
CREATE TABLE hub_owed (
    recipient  uuid   NOT NULL,
    number     bigint NOT NULL,
    channel    uuid   NOT NULL,
    place      bigint NOT NULL,
    envelope   uuid   NOT NULL,
    size       bigint NOT NULL,
    is_content bigint NOT NULL,
    PRIMARY KEY (recipient, number)
);
CREATE UNIQUE INDEX hub_owed_by_envelope ON hub_owed (channel, envelope, recipient);

CREATE TABLE hub_tasks (
    tenant     {text} NOT NULL,
    id         {text} NOT NULL,
    author     {text} NOT NULL,
    owner      uuid,                        -- null while only a checkpoint has the id
    channel    uuid,
    state      {text} NOT NULL,             -- JSON
    seen_at    bigint NOT NULL,
    due_at     bigint,
    ended_at   bigint,
    record     text   NOT NULL,
    checkpoint text,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX hub_tasks_by_owner ON hub_tasks (owner, tenant, ended_at);
CREATE INDEX hub_tasks_by_channel ON hub_tasks (channel, tenant, ended_at);
CREATE INDEX hub_tasks_due ON hub_tasks (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX hub_tasks_ended ON hub_tasks (ended_at) WHERE ended_at IS NOT NULL;
