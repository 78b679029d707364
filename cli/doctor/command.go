// Package doctor checks a fleet's set-up. It first gathers facts, as the caller and through the
// dispatcher, and then judges them without asking anybody. It changes nothing.
package doctor

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/multikueue-dev/dispatcher/cli/display"
	"github.com/multikueue-dev/dispatcher/cli/management"
)

// Command returns the command.
func Command(cluster *management.Cluster) *cobra.Command {
	var (
		format         display.Format
		kueueConfigMap string
	)
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the whole set-up, and print the fix for each finding",
		Long:  "Check the management cluster and every worker. The exit code is 1 if there is a problem; warnings leave it 0.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			f, err := gather(cmd.Context(), cluster, kueueConfigMap)
			if err != nil {
				return err
			}
			sections := diagnose(f)
			if format.Structured() {
				if err := format.Encode(cmd.OutOrStdout(), report{sections}, false); err != nil {
					return err
				}
			} else {
				show(display.New(cmd.OutOrStdout()), sections)
			}
			if n := problems(sections); n > 0 {
				return fmt.Errorf("found %s", display.Count(n, "problem"))
			}
			return nil
		},
	}
	format.AddTo(cmd)
	cmd.Flags().StringVar(&kueueConfigMap, "kueue-config", "kueue-system/kueue-manager-config", "Kueue's ConfigMap on the management cluster, as NAMESPACE/NAME")
	return cmd
}

type severity string

const (
	// problem keeps jobs from running as they should.
	problem severity = "problem"
	// warning may be intended, or could not be checked.
	warning severity = "warning"
)

type report struct {
	Sections []*section `json:"sections"`
}

// section is what was found of one subject.
type section struct {
	Subject string `json:"subject"`
	// Checked is said when nothing was found.
	Checked  string    `json:"checked"`
	Findings []finding `json:"findings,omitempty"`
}

type finding struct {
	Severity severity `json:"severity"`
	Message  string   `json:"message"`
	Fix      string   `json:"fix"`
}

// add takes each finding once, however many objects show it.
func (s *section) add(level severity, message, fix string) {
	if f := (finding{level, message, fix}); !slices.Contains(s.Findings, f) {
		s.Findings = append(s.Findings, f)
	}
}

func problems(sections []*section) (n int) {
	for _, s := range sections {
		for _, f := range s.Findings {
			if f.Severity == problem {
				n++
			}
		}
	}
	return n
}

func show(out *display.Printer, sections []*section) {
	marks := map[severity]display.Coloured{problem: {Text: "FAIL", Colour: display.Red}, warning: {Text: "warn", Colour: display.Yellow}}
	for _, s := range sections {
		if len(s.Findings) == 0 {
			out.Linef("%s    %s: %s", display.Coloured{Text: "ok", Colour: display.Green}, s.Subject, s.Checked)
		}
		for _, f := range s.Findings {
			out.Linef("%s  %s: %s\n      fix: %s", marks[f.Severity], s.Subject, f.Message, f.Fix)
		}
	}
}
