package sandbox

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"sigs.k8s.io/yaml"
)

// Request is one request, as the API server recorded it.
type Request struct {
	Time time.Time
	// Verb is Kubernetes' verb, such as list, watch or patch.
	Verb, URI string
	// These are empty for a request that names no resource, such as discovery.
	Resource, Subresource, Namespace, Name string
	Code                                   int32
}

// IsWatch reports whether the request opened a watch.
func (r Request) IsWatch() bool { return r.Verb == "watch" }

// IsProbe reports whether the request asked for the server's health.
func (r Request) IsProbe() bool {
	path, _, _ := strings.Cut(strings.TrimPrefix(r.URI, "/"), "?")
	path, _, _ = strings.Cut(path, "/")
	return slices.Contains([]string{"readyz", "livez", "healthz", "version"}, path)
}

// IsWrite reports whether the request asked for a change.
func (r Request) IsWrite() bool { return !slices.Contains([]string{"get", "list", "watch"}, r.Verb) }

func (r Request) String() string { return fmt.Sprintf("%s %s: %d", r.Verb, r.URI, r.Code) }

// Requests lists what a user has asked of the API server since the given time, oldest answer
// first. The user is DispatcherUser or one of the cluster's AuditedUsers.
func (c *Cluster) Requests(user string, since time.Time) ([]Request, error) {
	c.audit.Lock()
	defer c.audit.Unlock()
	if err := c.audit.readOn(c.path("audit.log")); err != nil {
		return nil, fmt.Errorf("reading the audit log of %s: %w", c.Name, err)
	}
	var requests []Request
	for _, request := range c.audit.byUser[user] {
		if !request.Time.Before(since) {
			requests = append(requests, request)
		}
	}
	return requests, nil
}

// auditLog is the part of an API server's audit log that has been read.
type auditLog struct {
	sync.Mutex
	offset int64
	byUser map[string][]Request
}

func (a *auditLog) readOn(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	news, err := io.ReadAll(io.NewSectionReader(file, a.offset, math.MaxInt64-a.offset))
	if err != nil {
		return err
	}
	// The server may be in the middle of the last line.
	for line := range bytes.Lines(news[:bytes.LastIndexByte(news, '\n')+1]) {
		a.offset += int64(len(line))
		var event auditv1.Event
		if err := json.Unmarshal(line, &event); err != nil {
			return err
		}
		// A watch is counted when it opens, and any other request when it ends.
		if (event.Verb == "watch") != (event.Stage == auditv1.StageResponseStarted) {
			continue
		}
		request := Request{Time: event.RequestReceivedTimestamp.Time, Verb: event.Verb, URI: event.RequestURI}
		if ref := event.ObjectRef; ref != nil {
			request.Resource, request.Subresource, request.Namespace, request.Name = ref.Resource, ref.Subresource, ref.Namespace, ref.Name
		}
		if event.ResponseStatus != nil {
			request.Code = event.ResponseStatus.Code
		}
		a.byUser[event.User.Username] = append(a.byUser[event.User.Username], request)
	}
	return nil
}

func (c *Cluster) writeAuditPolicy(users []string) error {
	policy := auditv1.Policy{
		OmitStages: []auditv1.Stage{auditv1.StageRequestReceived},
		Rules:      []auditv1.PolicyRule{{Level: auditv1.LevelMetadata, Users: append([]string{DispatcherUser}, users...)}},
	}
	policy.SetGroupVersionKind(auditv1.SchemeGroupVersion.WithKind("Policy"))
	content, err := yaml.Marshal(policy)
	if err != nil {
		return err
	}
	return writeFile(c.path("audit-policy.yaml"), content)
}
