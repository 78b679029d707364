package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	yamlstream "go.yaml.in/yaml/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// maxFileSize is also the most that a ConfigMap holds.
const maxFileSize = 1 << 20

// Load reads, defaults and validates a YAML or JSON file. An empty path gives the defaults.
// Framework names are left to package adapters, which knows them.
func Load(path string) (*Configuration, error) {
	if path == "" {
		return Default(), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading the configuration: %w", err)
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("reading the configuration: %w", err)
	}
	cfg, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("configuration %s: %w", path, err)
	}
	return cfg, nil
}

// Parse is Load for a file's content.
func Parse(data []byte) (*Configuration, error) {
	if len(data) > maxFileSize {
		return nil, errors.New("the file is larger than the limit of 1 MiB")
	}
	if documents(data) > 1 {
		return nil, errors.New("the file has more than one YAML document; join them into one")
	}
	data, err := yaml.YAMLToJSONStrict(data)
	if err != nil {
		return nil, err
	}
	if err := checkDurations(data); err != nil {
		return nil, err
	}
	cfg := Default()
	unknown, err := strictjson.UnmarshalStrict(data, cfg)
	if err := errors.Join(append(unknown, err)...); err != nil {
		return nil, err
	}
	cfg.defaultEmptyValues()
	if err := cfg.validate().ToAggregate(); err != nil {
		return nil, err
	}
	return cfg, nil
}

// documents counts the first and any later one with content, which the converter would drop.
func documents(data []byte) int {
	decoder, count := yamlstream.NewDecoder(bytes.NewReader(data)), 0
	for {
		var document any
		if decoder.Decode(&document) != nil {
			return count
		}
		if document != nil || count == 0 {
			count++
		}
	}
}

// checkDurations names the key of a malformed duration, which the decoder's own error does not.
func checkDurations(data []byte) error {
	var sections map[string]json.RawMessage
	if json.Unmarshal(data, &sections) != nil {
		return errors.New("the file must be a map of keys, such as namespace and multiKueue")
	}
	for _, d := range Default().durations() {
		var section map[string]json.RawMessage
		// A section that is absent or no map is the strict decoder's to judge.
		_ = json.Unmarshal(sections[d.section], &section)
		// An empty key must not read as zero, which for workerLostTimeout would move jobs at once.
		if value, set := section[d.key]; set && json.Unmarshal(value, &metav1.Duration{}) != nil {
			return fmt.Errorf("%s.%s: %s is not a duration; write it with a unit, as in 0s, 90s or 1h30m", d.section, d.key, value)
		}
	}
	return nil
}

type duration struct {
	section, key string
	value        metav1.Duration
}

func (c *Configuration) durations() []duration {
	return []duration{
		{"multiKueue", "gcInterval", c.MultiKueue.GCInterval},
		{"multiKueue", "workerLostTimeout", c.MultiKueue.WorkerLostTimeout},
		{"multiKueue", "finishedCopyRetention", c.MultiKueue.FinishedCopyRetention},
		{"multiKueue", "rejectUnplaceableAfter", c.MultiKueue.RejectUnplaceableAfter},
		{"leaderElection", "leaseDuration", c.LeaderElection.LeaseDuration},
		{"leaderElection", "renewDeadline", c.LeaderElection.RenewDeadline},
		{"leaderElection", "retryPeriod", c.LeaderElection.RetryPeriod},
	}
}

// defaultEmptyValues reads an empty value as an absent one, as Kueue does.
func (c *Configuration) defaultEmptyValues() {
	d := Default()
	if len(c.Integrations.Frameworks) == 0 {
		c.Integrations.Frameworks = d.Integrations.Frameworks
	}
	c.Namespace = cmp.Or(c.Namespace, d.Namespace)
	c.MultiKueue.Origin = cmp.Or(c.MultiKueue.Origin, d.MultiKueue.Origin)
	c.MultiKueue.DispatcherName = cmp.Or(c.MultiKueue.DispatcherName, d.MultiKueue.DispatcherName)
	c.ServiceAdoption.KueueWebhookConfiguration = cmp.Or(c.ServiceAdoption.KueueWebhookConfiguration, d.ServiceAdoption.KueueWebhookConfiguration)
	c.Webhook.CertDir = cmp.Or(c.Webhook.CertDir, d.Webhook.CertDir)
	c.Metrics.BindAddress = cmp.Or(c.Metrics.BindAddress, d.Metrics.BindAddress)
	c.Health.HealthProbeBindAddress = cmp.Or(c.Health.HealthProbeBindAddress, d.Health.HealthProbeBindAddress)
	c.LeaderElection.LeaseDuration = cmp.Or(c.LeaderElection.LeaseDuration, d.LeaderElection.LeaseDuration)
	c.LeaderElection.RenewDeadline = cmp.Or(c.LeaderElection.RenewDeadline, d.LeaderElection.RenewDeadline)
	c.LeaderElection.RetryPeriod = cmp.Or(c.LeaderElection.RetryPeriod, d.LeaderElection.RetryPeriod)
}
