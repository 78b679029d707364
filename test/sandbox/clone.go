package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// Entries in one transaction, which etcd limits to 128.
const cloneBatch = 100

type etcdEntry struct {
	Key      []byte `json:"key"`
	Value    []byte `json:"value,omitempty"`
	RangeEnd []byte `json:"range_end,omitempty"`
}

// Clone stores count copies of every object, on any cluster, whose name holds name. They go
// straight into etcd, which takes seconds where API servers take many minutes. Each copy has
// the texts that vary returns replaced, by texts of equal length, since some objects are binary.
func (f *Fleet) Clone(ctx context.Context, name string, count int, vary func(i int) *strings.Replacer) error {
	var stored struct{ Kvs []etcdEntry }
	if err := f.callEtcd(ctx, "range", etcdEntry{Key: []byte("/"), RangeEnd: []byte("0")}, &stored); err != nil {
		return err
	}
	for _, original := range stored.Kvs {
		if !bytes.Contains(original.Key, []byte(name)) || bytes.Contains(original.Key, []byte("/events/")) {
			continue
		}
		for first := 0; first < count; first += cloneBatch {
			var puts []map[string]etcdEntry
			for i := first; i < min(count, first+cloneBatch); i++ {
				r := vary(i)
				entry := etcdEntry{Key: []byte(r.Replace(string(original.Key))), Value: []byte(r.Replace(string(original.Value)))}
				puts = append(puts, map[string]etcdEntry{"request_put": entry})
			}
			if err := f.callEtcd(ctx, "txn", map[string]any{"success": puts}, &struct{}{}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *Fleet) callEtcd(ctx context.Context, method string, in, out any) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, f.etcdURL+"/v3/kv/"+method, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(response.Body)
		return fmt.Errorf("etcd %s: %s: %s", method, response.Status, text)
	}
	return json.NewDecoder(response.Body).Decode(out)
}
