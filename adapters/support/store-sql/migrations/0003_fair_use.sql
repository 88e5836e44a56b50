-- Readiness writes a row here and deletes it again.
CREATE TABLE probes (n bigint NOT NULL);

CREATE INDEX tasks_under_way ON tasks (tenant, subject, agent, status_at, id) WHERE lease_until IS NOT NULL;

-- Each hook's place in its task's log, for as long as it is owed a change of state.
CREATE TABLE deliveries (
    session    uuid   NOT NULL,
    first_turn bigint NOT NULL,
    hook       uuid   NOT NULL,
    person     {text} NOT NULL,             -- the owner's key, without the actor
    owed       bigint NOT NULL,             -- where the last such change ends in the log
    due_at     bigint NOT NULL,             -- while it is claimed, when the claim runs out
    record     text   NOT NULL,
    PRIMARY KEY (session, first_turn, hook)
);
CREATE INDEX deliveries_due ON deliveries (due_at);

-- The whole of each rule that hub_identities has only abridged.
CREATE TABLE hub_rules (
    id    uuid NOT NULL PRIMARY KEY,
    whole text NOT NULL
);

-- The subject behind the creator, who may unregister while the channel is live.
ALTER TABLE hub_channels ADD COLUMN author {text};
UPDATE hub_channels SET author = (SELECT subject FROM hub_identities i WHERE i.id = creator)
WHERE ended_at IS NULL;
CREATE INDEX hub_channels_by_author ON hub_channels (author, tenant) WHERE ended_at IS NULL;

CREATE INDEX hub_checkpoints_by_author ON hub_tasks (author, tenant) WHERE checkpoint IS NOT NULL;
CREATE INDEX hub_tasks_in_no_channel ON hub_tasks (tenant, id) WHERE channel IS NULL AND ended_at IS NULL;
