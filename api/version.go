package api

import "runtime/debug"

// Version is the module's version, which Go derives from the tag or commit that it builds.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
