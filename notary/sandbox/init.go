package sandbox

// Init must be called first in main and TestMain.
func Init() {}
