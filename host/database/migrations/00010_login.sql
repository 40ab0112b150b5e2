-- +goose Up
-- What a sign-in by OAuth has beside its key. Codes and tokens are signed, and are stored nowhere.
CREATE TABLE logins (
	key_hash TEXT PRIMARY KEY REFERENCES keys (hash) ON DELETE CASCADE,
	tenant TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
	-- The digests of client_id and redirect_uri, and the code's PKCE challenge.
	client TEXT NOT NULL,
	redirect TEXT NOT NULL,
	challenge TEXT NOT NULL,
	-- The number of the newest refresh token, or 0 until the code is exchanged, and when it was issued.
	generation BIGINT NOT NULL DEFAULT 0,
	issued_at BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX logins_tenant ON logins (tenant);
