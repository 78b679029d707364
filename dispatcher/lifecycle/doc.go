// Package lifecycle runs jobs on workers: it observes, has package decision decide, and acts.
//
// Watches file every object under its unit of dispatch. A pass over a unit reads memory alone.
// Its writes to the management cluster are made on the spot; those to workers go into their
// lanes, and come back as changes to the unit. It is the only writer of Workload status.
package lifecycle
