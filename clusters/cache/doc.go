// Package cache mirrors one resource of one cluster, and writes through the mirror.
//
// An informer shows a write only when the watch delivers it, so a reconcile in between would
// create a second copy, or take a new one for missing. Here the answer to a write enters the
// mirror at once, and resource versions keep an older event from undoing it. A mirror also
// outlives its connection: what was last seen on a lost worker stays known.
package cache
