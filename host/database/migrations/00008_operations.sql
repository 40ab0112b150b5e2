-- +goose Up
-- Those that are open.
CREATE TABLE incidents (
	id TEXT PRIMARY KEY,
	title TEXT NOT NULL,
	impact TEXT NOT NULL,
	-- Their names, with spaces.
	components TEXT NOT NULL,
	opened_at BIGINT NOT NULL
);
