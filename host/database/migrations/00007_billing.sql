-- +goose Up
-- The plan that a tenant has while no subscription pays. It is NULL unless the
-- plan follows a subscription: a checkout sets it, and the operator's choice of a plan clears it.
ALTER TABLE tenants ADD COLUMN plan_unpaid TEXT;

-- A row outlives its tenant until the subscription has ended and the calls are sent.
CREATE TABLE billing_customers (
	-- Stripe's id.
	id TEXT PRIMARY KEY,
	tenant TEXT UNIQUE REFERENCES tenants (id) ON DELETE SET NULL,
	live BOOLEAN NOT NULL,
	-- The subscription that pays, or empty, and whether it has a price for calls.
	subscription TEXT NOT NULL DEFAULT '',
	metered BOOLEAN NOT NULL DEFAULT FALSE,
	leaving BOOLEAN NOT NULL DEFAULT FALSE,
	-- Until then a checkout may be open.
	checkout_until BIGINT NOT NULL DEFAULT 0,
	-- When Stripe is next asked for the subscriptions. Its answer is stored only if revision has not changed meanwhile.
	sync_at BIGINT,
	revision BIGINT NOT NULL DEFAULT 0,
	-- The calls that are in no meter event yet.
	unsent BIGINT NOT NULL DEFAULT 0,
	last_call_at BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE meter_events (
	id TEXT PRIMARY KEY,
	customer TEXT NOT NULL REFERENCES billing_customers (id) ON DELETE CASCADE,
	calls BIGINT NOT NULL,
	stamped_at BIGINT NOT NULL,
	sent BOOLEAN NOT NULL DEFAULT FALSE
);
CREATE INDEX meter_events_customer ON meter_events (customer, stamped_at);
CREATE INDEX meter_events_age ON meter_events (stamped_at);
CREATE UNIQUE INDEX meter_events_pending ON meter_events (customer) WHERE NOT sent;

CREATE TABLE webhook_events (
	id TEXT PRIMARY KEY,
	received_at BIGINT NOT NULL
);
CREATE INDEX webhook_events_age ON webhook_events (received_at);

-- The calls or runs that began in one span of time, and were alike. Minutes are merged into hours, and those into days.
CREATE TABLE call_totals (
	tenant TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
	start BIGINT NOT NULL,
	span BIGINT NOT NULL,
	-- The tool's owner, which may be the tenant, and its full name.
	owner TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
	tool TEXT NOT NULL,
	origin TEXT NOT NULL,
	status TEXT NOT NULL,
	rounded_ms BIGINT NOT NULL,
	calls BIGINT NOT NULL,
	total_ms BIGINT NOT NULL,
	-- What is still stored of these calls.
	bytes BIGINT NOT NULL,
	expires_at BIGINT NOT NULL,
	PRIMARY KEY (tenant, start, span, owner, tool, origin, status, rounded_ms)
);
CREATE INDEX call_totals_owner ON call_totals (owner, start, tenant);
CREATE INDEX call_totals_span ON call_totals (span, start);
CREATE INDEX call_totals_expiry ON call_totals (expires_at);

-- A row says that the operator has verified the name. The entry is NULL until a registry has taken one.
CREATE TABLE registry_entries (
	tenant TEXT PRIMARY KEY REFERENCES tenants (id) ON DELETE CASCADE,
	name TEXT NOT NULL UNIQUE,
	entry BYTEA
);
