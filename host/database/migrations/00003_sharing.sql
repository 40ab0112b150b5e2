-- +goose Up
-- The tool's owner, if that is not the tenant who called. The log is then the owner's alone.
ALTER TABLE calls ADD COLUMN owner TEXT REFERENCES tenants (id) ON DELETE CASCADE;
CREATE INDEX calls_of_shared_tool ON calls (owner, tool, id) WHERE owner IS NOT NULL;
