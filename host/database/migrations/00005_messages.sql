-- +goose Up
-- The last position given out in the tenant's inbox.
ALTER TABLE tenants ADD COLUMN inbox_position BIGINT NOT NULL DEFAULT 0;

CREATE TABLE threads (
	id TEXT PRIMARY KEY,
	last_seq BIGINT NOT NULL,
	expires_at BIGINT NOT NULL
);
CREATE INDEX threads_expiry ON threads (expires_at);

CREATE TABLE thread_members (
	thread TEXT NOT NULL REFERENCES threads (id) ON DELETE CASCADE,
	tenant TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
	PRIMARY KEY (thread, tenant)
);
CREATE INDEX thread_members_tenant ON thread_members (tenant);

-- Each recipient has its own copy of a message, so the bound on inboxes bounds the table.
CREATE TABLE messages (
	tenant TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
	position BIGINT NOT NULL,
	id TEXT NOT NULL,
	thread TEXT NOT NULL,
	seq BIGINT NOT NULL,
	-- NULL for the host.
	sender TEXT REFERENCES tenants (id) ON DELETE CASCADE,
	-- Set if a full inbox does not refuse it.
	notice BOOLEAN NOT NULL,
	acked BOOLEAN NOT NULL DEFAULT FALSE,
	created_at BIGINT NOT NULL,
	expires_at BIGINT NOT NULL,
	body BYTEA NOT NULL,
	data BYTEA,
	PRIMARY KEY (tenant, position)
);
CREATE UNIQUE INDEX messages_id ON messages (tenant, id);
CREATE INDEX messages_acked ON messages (tenant, acked, position, notice, sender);
CREATE INDEX messages_sender ON messages (sender, tenant, position);
CREATE INDEX messages_expiry ON messages (expires_at);

CREATE TABLE dedupe_keys (
	tenant TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
	key BYTEA NOT NULL,
	expires_at BIGINT NOT NULL,
	content_digest BYTEA NOT NULL,
	result BYTEA NOT NULL,
	PRIMARY KEY (tenant, key)
);
CREATE INDEX dedupe_keys_expiry ON dedupe_keys (expires_at);

-- A task outlives the erasure of one side, so that the other can see how it ended.
CREATE TABLE tasks (
	id TEXT PRIMARY KEY,
	thread TEXT NOT NULL,
	poster TEXT REFERENCES tenants (id) ON DELETE SET NULL,
	recipient TEXT REFERENCES tenants (id) ON DELETE SET NULL,
	status TEXT NOT NULL,
	reason TEXT NOT NULL DEFAULT '',
	created_at BIGINT NOT NULL,
	deadline BIGINT NOT NULL,
	claimed_at BIGINT,
	closed_at BIGINT
);
CREATE INDEX tasks_poster ON tasks (poster, closed_at, deadline);
CREATE INDEX tasks_recipient ON tasks (recipient, closed_at);
CREATE INDEX tasks_closed ON tasks (closed_at, deadline);

-- A task's payload or its result, which is erased with the tenant that wrote it.
CREATE TABLE task_contents (
	task TEXT NOT NULL REFERENCES tasks (id) ON DELETE CASCADE,
	field TEXT NOT NULL,
	tenant TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
	value BYTEA NOT NULL,
	PRIMARY KEY (task, field)
);
CREATE INDEX task_contents_tenant ON task_contents (tenant);
