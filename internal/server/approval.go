package server

import (
	"mcpgate/gate"
	"mcpgate/gate/approval"
	"mcpgate/gate/store"
	"mcpgate/internal/server/config"
)

// newApproval returns nil for an endpoint with no approvals. Callers is its authenticator.
func newApproval(cfg *config.Config, c config.Endpoint, callers gate.Authenticator, records *store.Namespace) *approval.Service {
	if c.Approval == nil {
		return nil
	}
	service := &approval.Service{Settings: c.Approval.Settings, Endpoint: c.Name, Path: c.Path, ConfigVersion: cfg.Version, Store: records}
	auth := cfg.Authority(c).Auth
	for _, file := range []*config.KeyFile{c.Approval.Keys, auth.Keys} {
		if file != nil {
			service.KeyFiles = append(service.KeyFiles, file.Keys)
		}
	}
	if auth.Identify != nil {
		service.Identify = callers
	}
	return service
}
