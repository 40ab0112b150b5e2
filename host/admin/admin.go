// Package admin has the operator's tools.
package admin
