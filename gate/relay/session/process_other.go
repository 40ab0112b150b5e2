//go:build !linux

package session

import "os"

// Other systems stop a process group, and learn nothing more about it.

func tieToGateway(int) (untie func(), err error) { return func() {}, nil }
func childrenOf(int) []*os.Process               { return nil }
func unread(*os.File) int64                      { return 0 }
func hasNoReader(*os.File) bool                  { return false }
