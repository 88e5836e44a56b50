-- The digest by which a chat application's next message finds its session.
ALTER TABLE sessions ADD COLUMN replayed uuid;
CREATE INDEX sessions_by_replay ON sessions (tenant, subject, agent, replayed, active_at, key)
WHERE replayed IS NOT NULL;
