-- How many rows of `tasks` each owner has with each agent. Whatever adds or deletes one changes this.
CREATE TABLE task_counts (
    tenant  {text} NOT NULL,
    subject {text} NOT NULL,
    agent   {text} NOT NULL,
    actor   {text} NOT NULL,                -- its first 100 characters, so that it fits the index
    tasks   bigint NOT NULL,
    PRIMARY KEY (tenant, subject, agent, actor)
);
INSERT INTO task_counts
SELECT tenant, subject, agent, substr(actor, 1, 100), count(*) FROM tasks GROUP BY 1, 2, 3, 4;

-- A planner without statistics takes any index that shares a column with a query. The expressions here
-- keep each query from the indexes that are not meant for it.
DROP INDEX tasks_by_id;
CREATE INDEX tasks_by_id ON tasks (id);
DROP INDEX sessions_by_context;
CREATE UNIQUE INDEX sessions_by_context ON sessions (context_id, (tenant || ''));
CREATE INDEX tasks_expiring ON tasks (tenant, subject, agent, coalesce(expires_at, -1))
WHERE coalesce(expires_at, -1) >= 0;

CREATE INDEX tasks_unsuccessful ON tasks (tenant, subject, agent, state, status_at, id)
WHERE state IN ('failed', 'canceled', 'rejected');

-- A context's other tasks are found through its session.
CREATE INDEX tasks_refused ON tasks (context_id, subject) WHERE first_turn = 0;
