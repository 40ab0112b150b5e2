-- +goose Up
-- The tool's owner, if that is not the tenant who called. The log is then the owner's alone.
ALTER TABLE calls ADD COLUMN owner TEXT REFERENCES tenants (id) ON DELETE CASCADE;
CREATE INDEX calls_of_shared_tool ON calls (owner, tool, id) WHERE owner IS NOT NULL;

-- What the tool was like when it last had users, as JSON, or empty.
ALTER TABLE tools ADD COLUMN known_traits TEXT NOT NULL DEFAULT '';

-- A tool has at most one share from host.tool.share, and one for each invite that names it.
CREATE TABLE shares (
	owner TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
	tool TEXT NOT NULL,
	-- public, url or group. Those who join with an invite are the group invite:ID.
	visibility TEXT NOT NULL,
	group_name TEXT NOT NULL,
	-- What the token of a url share signs.
	url_id TEXT NOT NULL,
	-- Their names, with spaces.
	scopes TEXT NOT NULL,
	-- The limits of each caller, or 0.
	per_hour BIGINT NOT NULL,
	per_day BIGINT NOT NULL,
	shared_at BIGINT NOT NULL,
	-- The hash of the key with which it ends, or empty.
	key_id TEXT NOT NULL,
	description BYTEA NOT NULL,
	PRIMARY KEY (owner, tool, group_name)
);

CREATE TABLE share_groups (
	owner TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
	name TEXT NOT NULL,
	PRIMARY KEY (owner, name)
);

CREATE TABLE members (
	owner TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
	group_name TEXT NOT NULL,
	tenant TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
	PRIMARY KEY (owner, group_name, tenant)
);
CREATE INDEX members_tenant ON members (tenant, owner);

-- The tenant has chosen to deal with the owner, whose tools may therefore be in its list.
CREATE TABLE contacts (
	tenant TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
	owner TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
	PRIMARY KEY (tenant, owner)
);
CREATE INDEX contacts_owner ON contacts (owner);

-- A code is the owner and the id with a signature, which is not stored.
CREATE TABLE invites (
	owner TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
	id TEXT NOT NULL,
	uses BIGINT NOT NULL,
	max_uses BIGINT NOT NULL,
	-- NULL for the standing invite.
	expires_at BIGINT,
	-- As in shares.
	key_id TEXT NOT NULL,
	PRIMARY KEY (owner, id)
);
CREATE INDEX invites_expiry ON invites (expires_at);

CREATE TABLE invitees (
	owner TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
	invite TEXT NOT NULL,
	tenant TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
	PRIMARY KEY (owner, invite, tenant),
	FOREIGN KEY (owner, invite) REFERENCES invites (owner, id) ON DELETE CASCADE
);
CREATE INDEX invitees_tenant ON invitees (tenant);

-- Who has called a shared tool lately. A row outlives the share, and the tool.
CREATE TABLE share_callers (
	owner TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
	tool TEXT NOT NULL,
	tenant TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
	called_at BIGINT NOT NULL,
	PRIMARY KEY (owner, tool, tenant)
);
CREATE INDEX share_callers_tenant ON share_callers (tenant);
