-- The connection's name, or null for any other secret.
ALTER TABLE secrets ADD COLUMN connection {text};
