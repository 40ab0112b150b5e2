package database

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"
	"log/slog"

	"github.com/pressly/goose/v3"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivermigrate"
)

//go:embed migrations
var migrations embed.FS

// migrate is for a caller that has locked out others who start at the same time.
func migrate(ctx context.Context, dialect goose.Dialect, db *sql.DB, jobs riverdriver.Driver[*sql.Tx]) error {
	files, _ := fs.Sub(migrations, "migrations")
	migrator, err := goose.NewProvider(dialect, db, files)
	if err != nil {
		return err
	}
	stored, known, err := migrator.GetVersions(ctx)
	if err != nil {
		return err
	}
	if stored > known {
		return fmt.Errorf("it has format %d, and this mcpgate knows formats up to %d; run the newer mcpgate that wrote it, or restore a backup from before the upgrade", stored, known)
	}
	if _, err := migrator.Up(ctx); err != nil {
		return fmt.Errorf("migrate it: %w", err)
	}
	river, err := rivermigrate.New(jobs, &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	if _, err := river.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return fmt.Errorf("migrate its jobs: %w", err)
	}
	return nil
}
