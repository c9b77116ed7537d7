// Package inprocess tests edges and hosts together in one process, so that the race detector sees them all.
//
// Redis is a real redis-server, object storage is a bucket in memory, and guests are those of machinetest.Fake. Caddy is
// left out. startCluster returns a cluster that is ready, and a test uses it through the REST API and preview URLs.
//
// Tests run in parallel on a machine that may be busy. So a test waits for a condition and never sleeps, and it may
// check that something did not happen too early, but never that it happened soon enough.
package inprocess
