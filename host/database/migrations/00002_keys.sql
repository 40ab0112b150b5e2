-- +goose Up
-- The hash of the key that this one was delegated from. It is empty for the tenant's own key, and for its children.
ALTER TABLE keys ADD COLUMN parent TEXT NOT NULL DEFAULT '';
-- These two are lists with spaces. A key whose tools are NULL may use any.
ALTER TABLE keys ADD COLUMN scopes TEXT NOT NULL DEFAULT '';
ALTER TABLE keys ADD COLUMN tools TEXT;
ALTER TABLE keys ADD COLUMN can_delegate BOOLEAN NOT NULL DEFAULT FALSE;
-- Revoking a key also sets expires_at. No key outlasts its parent, so its own row says whether it is good.
ALTER TABLE keys ADD COLUMN expires_at BIGINT;
ALTER TABLE keys ADD COLUMN revoked BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX keys_expiry ON keys (expires_at) WHERE expires_at IS NOT NULL;

-- The scopes and tools of the key that published a version, as JSON. It is empty if that key had no limits.
ALTER TABLE tool_versions ADD COLUMN publisher TEXT NOT NULL DEFAULT '';

UPDATE keys SET scopes = 'mcp', can_delegate = TRUE;
