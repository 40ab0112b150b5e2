-- +goose Up
-- The address of the person who has claimed the tenant, or empty.
ALTER TABLE tenants ADD COLUMN owner_email TEXT NOT NULL DEFAULT '';
-- Signed links hold this number, so raising it ends them.
ALTER TABLE tenants ADD COLUMN claim_serial BIGINT NOT NULL DEFAULT 0;

-- The codes that have been mailed, and not used yet.
CREATE TABLE claim_codes (
	hash TEXT PRIMARY KEY,
	tenant TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
	email TEXT NOT NULL,
	expires_at BIGINT NOT NULL
);
CREATE INDEX claim_codes_tenant ON claim_codes (tenant);
