// Package supervisor runs a command so that none of its descendants outlives it, or the gateway.
//
// The supervisor is the running binary, executed again, which this package takes over while it
// is initialized. Keep its imports few: the packages that come before it cost time and memory.
package supervisor
