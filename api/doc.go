// Package api holds what the dispatcher, its CLI and their users agree on: the labels,
// annotations and conditions that stand on live objects. They are stored in clusters, so a
// later release has to read them as they are.
package api
