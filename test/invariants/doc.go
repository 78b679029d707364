// Package invariants records what happens on every cluster of a sandbox fleet, and reports where
// it breaks the dispatcher's guarantees.
//
// Watches of different clusters lag each other, so the order in which events arrive proves
// nothing. But the fleet shares one etcd, which makes resourceVersions one clock for all clusters.
// The checker notes from which revision to which each thing could run, and so finds an overlap
// however short, and none that did not happen.
//
// It reads jobs by its own rules, not through the adapters, so that their mistakes are not its own.
package invariants
