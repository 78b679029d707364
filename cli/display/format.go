package display

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"
)

// Format is the value of --output. The empty one is for people.
type Format struct {
	value   string
	allowed []string
}

// Wide is the format with more columns.
const Wide = "wide"

// AddTo adds the flag, which takes json, yaml and the given formats.
func (f *Format) AddTo(cmd *cobra.Command, more ...string) {
	f.allowed = append([]string{"json", "yaml"}, more...)
	cmd.Flags().VarP(f, "output", "o", "Output format: "+strings.Join(f.allowed, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(f.allowed, cobra.ShellCompDirectiveNoFileComp)))
}

// String implements pflag.Value.
func (f *Format) String() string { return f.value }

// Type implements pflag.Value.
func (f *Format) Type() string { return "format" }

// Set implements pflag.Value.
func (f *Format) Set(value string) error {
	if !slices.Contains(f.allowed, value) {
		return fmt.Errorf("the formats are %s", strings.Join(f.allowed, ", "))
	}
	f.value = value
	return nil
}

// Structured reports whether the output is for programs.
func (f *Format) Structured() bool { return f.value == "json" || f.value == "yaml" }

// Encode writes one document. Those of a stream can be told apart.
func (f *Format) Encode(out io.Writer, document any, stream bool) error {
	data, err := json.MarshalIndent(document, "", "    ")
	if err != nil {
		return err
	}
	if data = append(escapeControls(data), '\n'); f.value == "yaml" {
		if data, err = yaml.JSONToYAML(data); err != nil {
			return err
		}
		if stream {
			data = append([]byte("---\n"), data...)
		}
	}
	_, err = out.Write(data)
	return err
}

// escapeControls escapes DEL and the C1 controls, which encoding/json leaves as they are.
func escapeControls(data []byte) []byte {
	escaped := make([]byte, 0, len(data)+1)
	for _, r := range string(data) {
		if r != '\n' && unicode.IsControl(r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	return escaped
}
