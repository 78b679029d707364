// Package adapters declares what differs between job kinds, and does the copying and
// mirroring that all kinds share.
//
// A kind is a declaration, not an implementation of an interface, so that no kind can copy,
// sync or delete in a way of its own. Jobs stay JSON: the operators' Go types would drop
// every field that is newer than this build.
package adapters
