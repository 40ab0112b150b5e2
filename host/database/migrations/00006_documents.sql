-- +goose Up
CREATE TABLE document_totals (
	tenant TEXT PRIMARY KEY REFERENCES tenants (id) ON DELETE CASCADE,
	documents BIGINT NOT NULL,
	bytes BIGINT NOT NULL,
	passages BIGINT NOT NULL,
	-- That of the last change.
	seq BIGINT NOT NULL,
	-- The exclusive or of the documents' stamps. A copy with the same is up to date.
	checksum BIGINT NOT NULL
);

-- A new version takes the place of the row, and of all that hangs below it.
CREATE TABLE documents (
	id TEXT PRIMARY KEY,
	tenant TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
	name BYTEA NOT NULL,
	version BIGINT NOT NULL,
	seq BIGINT NOT NULL,
	-- Random.
	stamp BIGINT NOT NULL,
	mime TEXT NOT NULL,
	bytes BIGINT NOT NULL,
	passages BIGINT NOT NULL,
	sha256 TEXT NOT NULL,
	created_at BIGINT NOT NULL,
	updated_at BIGINT NOT NULL,
	metadata BYTEA NOT NULL,
	UNIQUE (tenant, name),
	UNIQUE (tenant, seq)
);

CREATE TABLE document_contents (
	document TEXT PRIMARY KEY REFERENCES documents (id) ON DELETE CASCADE,
	-- Where its passages lie, in JSON. Vectors belong to them, so they are never cut anew.
	spans BYTEA NOT NULL,
	content BYTEA NOT NULL
);

CREATE TABLE embedding_providers (
	tenant TEXT PRIMARY KEY REFERENCES tenants (id) ON DELETE CASCADE,
	endpoint BYTEA NOT NULL,
	model BYTEA NOT NULL,
	-- The name of a secret, or empty.
	secret TEXT NOT NULL,
	-- Random, and new with each endpoint or model.
	generation BIGINT NOT NULL,
	configured_at BIGINT NOT NULL,
	-- Zero until the first vector is stored.
	dimensions BIGINT NOT NULL DEFAULT 0,
	-- Passages are embedded in order. This is the next one.
	next_seq BIGINT NOT NULL DEFAULT 0,
	next_number BIGINT NOT NULL DEFAULT 0,
	-- When a job is added, unless one puts that off. NULL while there is nothing to embed.
	due_at BIGINT,
	-- Each job changes it as it starts, which stops any other.
	ticket BIGINT NOT NULL,
	-- How many jobs in a row have failed, and why the last did.
	failures BIGINT NOT NULL DEFAULT 0,
	failure TEXT NOT NULL DEFAULT ''
);
CREATE INDEX embedding_providers_due ON embedding_providers (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE passage_vectors (
	document TEXT NOT NULL REFERENCES documents (id) ON DELETE CASCADE,
	number BIGINT NOT NULL,
	generation BIGINT NOT NULL,
	vector BYTEA NOT NULL,
	PRIMARY KEY (document, number)
);
