-- +goose Up
-- The label of a test tenant, or empty.
ALTER TABLE tenants ADD COLUMN synthetic TEXT NOT NULL DEFAULT '';
-- admin_disable, self_offboard or erasing. It is empty while the tenant is enabled.
ALTER TABLE tenants ADD COLUMN disabled_reason TEXT NOT NULL DEFAULT '';
ALTER TABLE tenants ADD COLUMN disabled_at BIGINT NOT NULL DEFAULT 0;
-- Kept for a while, so that a fleet's tenants can be labelled afterwards.
ALTER TABLE tenants ADD COLUMN signup_address TEXT;
UPDATE tenants SET disabled_reason = 'admin_disable' WHERE disabled;
CREATE INDEX tenants_by_age ON tenants (created_at, id);
CREATE INDEX tenants_with_address ON tenants (created_at) WHERE signup_address IS NOT NULL;
CREATE INDEX tenants_erasing ON tenants (id) WHERE disabled_reason = 'erasing';

-- It has its one row while signup is paused.
CREATE TABLE signup_pause (
	one INTEGER PRIMARY KEY CHECK (one = 1),
	message TEXT NOT NULL,
	retry_after_s BIGINT NOT NULL
);

-- Those that are open.
CREATE TABLE incidents (
	id TEXT PRIMARY KEY,
	title TEXT NOT NULL,
	impact TEXT NOT NULL,
	-- Their names, with spaces.
	components TEXT NOT NULL,
	opened_at BIGINT NOT NULL,
	-- The component whose probe opened it, and when that last failed on any replica. Both are NULL for the operator's.
	probe TEXT UNIQUE,
	failed_at BIGINT
);

-- A probe writes its one row, to learn whether the database takes writes.
CREATE TABLE heartbeat (
	one INTEGER PRIMARY KEY CHECK (one = 1),
	beats BIGINT NOT NULL
);

CREATE TABLE feedback (
	id TEXT PRIMARY KEY,
	-- NULL if it was sent without a key.
	tenant TEXT REFERENCES tenants (id) ON DELETE CASCADE,
	kind TEXT NOT NULL,
	created_at BIGINT NOT NULL,
	body BYTEA NOT NULL,
	context BYTEA
);
CREATE INDEX feedback_of_tenant ON feedback (tenant, id);
CREATE INDEX feedback_by_age ON feedback (created_at);

-- An export has the id of its run. Its archive is in the database, so that any replica can serve it.
CREATE TABLE exports (
	id TEXT PRIMARY KEY,
	tenant TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
	-- NULL until the archive is whole.
	bytes BIGINT,
	expires_at BIGINT NOT NULL
);
CREATE INDEX exports_of_tenant ON exports (tenant);
CREATE INDEX exports_expiry ON exports (expires_at);

CREATE TABLE export_chunks (
	export_id TEXT NOT NULL REFERENCES exports (id) ON DELETE CASCADE,
	number BIGINT NOT NULL,
	content BYTEA NOT NULL,
	PRIMARY KEY (export_id, number)
);
