-- +goose Up
CREATE TABLE triggers (
	tenant TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
	id TEXT NOT NULL,
	name TEXT NOT NULL,
	-- A full name, perhaps of another tenant's tool.
	tool TEXT NOT NULL,
	schedule TEXT NOT NULL,
	timezone TEXT NOT NULL,
	-- The hash of the limited key that set it, or empty.
	key_id TEXT NOT NULL,
	created_at BIGINT NOT NULL,
	-- NULL while it is paused.
	next_at BIGINT,
	-- When its last firing was due.
	last_at BIGINT NOT NULL DEFAULT 0,
	last_run_id TEXT NOT NULL DEFAULT '',
	-- How many of its latest runs have failed in a row.
	failures BIGINT NOT NULL DEFAULT 0,
	args BYTEA NOT NULL,
	PRIMARY KEY (tenant, id),
	UNIQUE (tenant, name)
);
CREATE INDEX triggers_tool ON triggers (tool);
CREATE INDEX triggers_due ON triggers (next_at) WHERE next_at IS NOT NULL;

-- Background runs. Once one calls a published tool, it also has a row in calls, with the same id.
CREATE TABLE runs (
	tenant TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
	id TEXT NOT NULL,
	-- A full name, or that of the host's own work.
	tool TEXT NOT NULL,
	-- 0 for the one that is current when the run starts.
	version BIGINT NOT NULL,
	trigger_id TEXT NOT NULL,
	manual BOOLEAN NOT NULL,
	-- The hash of the limited key that it acts as, or empty.
	key_id TEXT NOT NULL,
	status TEXT NOT NULL,
	queued_at BIGINT NOT NULL,
	started_at BIGINT,
	finished_at BIGINT,
	expires_at BIGINT,
	-- These are set while it holds one of its tenant's slots. Only that job may run it.
	job BIGINT,
	lease_until BIGINT,
	error_code TEXT NOT NULL DEFAULT '',
	-- The size of all the tenant's earlier outcomes. It is NULL once the outcome has been dropped.
	outcome_offset BIGINT,
	progress BYTEA,
	-- Kept until it ends.
	args BYTEA,
	-- Its result, or the data of its error.
	outcome BYTEA,
	PRIMARY KEY (tenant, id)
);
CREATE INDEX runs_of_tool ON runs (tenant, tool, id);
CREATE INDEX runs_open ON runs (tenant, id) WHERE finished_at IS NULL;
CREATE INDEX runs_leased ON runs (tenant, lease_until) WHERE lease_until IS NOT NULL;
CREATE INDEX runs_with_outcome ON runs (tenant, outcome_offset) WHERE outcome_offset IS NOT NULL;
CREATE INDEX runs_expiry ON runs (expires_at) WHERE expires_at IS NOT NULL;
