//go:build !linux

package session

import "os"

// Other systems tell nothing about the far end of a pipe.

func unread(*os.File) int64     { return 0 }
func hasNoReader(*os.File) bool { return false }
