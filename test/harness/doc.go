// Package harness is the vocabulary of the Ginkgo suites, which import it with a dot:
//
//	tenant := NewTenant(On(Worker1, "cpu=1"), On(Worker2, "cpu=4"))
//	job := Submit(tenant.Job("train", Requests("cpu=2"), KeepRunning))
//	ExpectRunning(job, Worker2)
//	LetSucceed(job)
//	ExpectSucceeded(job)
//
// A suite shares one fleet, since starting it costs more than most specs. Each spec has tenants
// of its own. After each, the harness mends links and processes, checks the invariants, and
// removes the tenants.
package harness
