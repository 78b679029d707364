// Package checks looks after the AdmissionChecks that name MultiKueue as their controller: which
// workers each may use, which queues lead to one, and their conditions.
//
// It also keeps the Gate, which is closed while Kueue's built-in controller runs. Kueue's
// configuration cannot tell that, since an old leader runs on after it has changed. Behaviour
// can: the built-in controller gives every such check an Active condition in its own words.
// So a probe check is created, which Kueue's core controller answers with a finalizer and the
// built-in controller with a condition. A finalizer without a condition opens the gate. From
// then on the real checks carry our words, and the gate closes as soon as one is rewritten.
// We never write Active while the gate is in doubt, so the two controllers do not fight.
package checks
